//! Rewrites the operations on unusual widths that are no single sweep over limbs, in terms of those that are.

use super::is_illegal;
use hexweave_mir::cfg::Block;
use hexweave_mir::ir::BinaryOp::{self, *};
use hexweave_mir::ir::IntPredicate::{Eq, Ne, Sgt, Slt, Uge, Ugt, Ult};
use hexweave_mir::ir::{Builder, CastOp, Function, Inst, Intrinsic, Op, Type, UnaryOp, Value};

pub(super) fn run(function: &mut Function) {
    for block in function.cfg.all_blocks() {
        for position in (0..function.dfg.insts(block).len()).rev() {
            let value = function.dfg.insts(block)[position];
            let Inst { op, ty, .. } = function.dfg[value];
            if let (Op::Binary(op @ (SDiv | UDiv | SRem | URem)), true) = (op, is_illegal(ty) && ty.bits() > 64) {
                divide(function, block, position, op);
            }
        }
    }
    function.dfg.apply_replacements();
    function.dfg.rewrite(&function.cfg, |b, inst| {
        let is_odd = is_illegal(inst.ty) || inst.args.first().is_some_and(|&first| is_illegal(b.dfg.ty(first)));
        is_odd.then(|| expand(b, inst)).flatten()
    });
}

/// All ones if a number is negative.
fn sign_of(b: &mut Builder, x: Value) -> Value {
    b.binary_const(AShr, x, i64::from(b.dfg.ty(x).bits()) - 1)
}

fn negate_if(b: &mut Builder, x: Value, sign: Value) -> Value {
    let flipped = b.binary(Xor, x, sign);
    b.binary(Sub, flipped, sign)
}

/// The magnitude of a number, and all ones if it was negative.
fn magnitude(b: &mut Builder, x: Value, signed: bool) -> (Value, Value) {
    let sign = if signed { sign_of(b, x) } else { b.int(b.dfg.ty(x), 0) };
    (if signed { negate_if(b, x, sign) } else { x }, sign)
}

/// Long division, a bit each trip. The quotient fills the dividend from below.
fn divide(function: &mut Function, block: Block, position: usize, op: BinaryOp) {
    let old = function.dfg.insts(block)[position];
    let (inst, signed) = (function.dfg[old].clone(), matches!(op, SDiv | SRem));
    let (ty, bits) = (inst.ty, i64::from(inst.ty.bits()));
    let (done, step) = (function.split_block(block, position), function.cfg.add_block());

    let mut b = Builder { loc: inst.loc, ..Builder::at_end(&mut function.dfg, block) };
    let [(dividend, x_sign), (divisor, y_sign)] = [0, 1].map(|index| magnitude(&mut b, inst.args[index], signed));
    let starts = [dividend, b.int(ty, 0), b.int(Type::I32, bits)];
    function.jump(block, step);

    let mut b = Builder { loc: inst.loc, ..Builder::at_end(&mut function.dfg, step) };
    let [digits, rest, count] = starts.map(|start| b.emit(Op::Phi, b.dfg.ty(start), &[start]));
    // Before the last trip the remainder has fewer bits than the width, so doubling it loses none.
    let (doubled, top) = (b.binary_const(Shl, rest, 1), b.binary_const(LShr, digits, bits - 1));
    let trial = b.binary(Or, doubled, top);
    let (fits, less) = (b.compare(Uge, trial, divisor), b.binary(Sub, trial, divisor));
    let (moved, digit) = (b.binary_const(Shl, digits, 1), b.resize(fits, ty.bits(), false));
    let nexts = [b.binary(Or, moved, digit), b.select(fits, less, trial), b.binary_const(Add, count, -1)];
    let again = b.compare_const(Ne, nexts[2], 0);
    function.branch(step, again, step, done);
    function.push_phi_args(step, &nexts);

    let mut b = Builder { loc: inst.loc, position: 0, ..Builder::at_end(&mut function.dfg, done) };
    let (result, sign) =
        if matches!(op, SDiv | UDiv) { (nexts[0], b.binary(Xor, x_sign, y_sign)) } else { (nexts[1], x_sign) };
    let result = if signed { negate_if(&mut b, result, sign) } else { result };
    function.dfg.replace(old, result);
}

fn expand(b: &mut Builder, inst: &Inst) -> Option<Value> {
    let (ty, bits, x) = (inst.ty, inst.ty.bits(), *inst.args.first()?);
    let y = *inst.args.get(1).unwrap_or(&x);
    Some(match inst.op {
        Op::Binary(op @ (SDiv | UDiv | SRem | URem)) => {
            let [x, y] = [x, y].map(|arg| b.resize(arg, bits.next_multiple_of(32), matches!(op, SDiv | SRem)));
            let result = b.binary(op, x, y);
            b.resize(result, bits, false)
        }
        Op::Binary(op @ (SMin | SMax | UMin | UMax)) => {
            let is_first = b.compare([Slt, Sgt, Ult, Ugt][op as usize - SMin as usize], x, y);
            b.select(is_first, x, y)
        }
        Op::Binary(op @ (UAddSat | USubSat)) => {
            let (result, limit) =
                (b.binary(if op == UAddSat { Add } else { Sub }, x, y), b.int(ty, -i64::from(op == UAddSat)));
            let wrapped = b.compare(if op == UAddSat { Ult } else { Ugt }, result, x);
            b.select(wrapped, limit, result)
        }
        Op::Binary(op @ (SAddSat | SSubSat)) => {
            let result = b.binary(if op == SAddSat { Add } else { Sub }, x, y);
            let (moved_down, should) =
                (b.compare(Slt, result, x), b.compare_const(if op == SAddSat { Slt } else { Sgt }, y, 0));
            let (wrapped, ones, sign) = (b.binary(Xor, moved_down, should), b.int(ty, -1), sign_of(b, x));
            let most = b.binary_const(LShr, ones, 1);
            let limit = b.binary(Xor, most, sign);
            b.select(wrapped, limit, result)
        }
        Op::Unary(UnaryOp::Abs) => magnitude(b, x, true).0,
        Op::Intrinsic(kind @ (Intrinsic::FunnelShiftLeft | Intrinsic::FunnelShiftRight)) => {
            let amount = funnel_amount(b, inst.args[2]);
            let (first, second, forth, back) =
                if kind == Intrinsic::FunnelShiftLeft { (x, y, Shl, LShr) } else { (y, x, LShr, Shl) };
            let last = b.int(ty, i64::from(bits) - 1);
            let (rest, once) = (b.binary(Sub, last, amount), b.binary_const(back, second, 1));
            let (first, second) = (b.binary(forth, first, amount), b.binary(back, once, rest));
            b.binary(Or, first, second)
        }
        Op::Cast(cast @ (CastOp::SiToFp | CastOp::UiToFp)) => to_float(b, x, cast, ty),
        Op::Cast(cast @ (CastOp::FpToSi | CastOp::FpToUi)) if bits < 64 => {
            let wide = b.cast(cast, x, Type::int(bits.next_multiple_of(32)));
            b.resize(wide, bits, false)
        }
        Op::Cast(CastOp::FpToSi | CastOp::FpToUi) => from_float(b, x, ty),
        _ => return None,
    })
}

/// A number modulo its own width, 32 bits at a time.
fn funnel_amount(b: &mut Builder, amount: Value) -> Value {
    let bits = b.dfg.ty(amount).bits();
    let rest = (0..bits.div_ceil(32)).rev().fold(b.int(Type::I64, 0), |rest, limb| {
        let (upper, shifted) = (b.binary_const(Shl, rest, 32), b.binary_const(LShr, amount, i64::from(limb) * 32));
        let word = b.resize(shifted, 32, false);
        let lower = b.resize(word, 64, false);
        let both = b.binary(Or, upper, lower);
        b.binary_const(URem, both, bits.into())
    });
    b.resize(rest, bits, false)
}

/// The top 64 bits round like the whole number if their lowest says whether any below is set.
fn to_float(b: &mut Builder, x: Value, cast: CastOp, ty: Type) -> Value {
    let (bits, signed) = (b.dfg.ty(x).bits(), cast == CastOp::SiToFp);
    if bits < 64 {
        let wide = b.resize(x, bits.next_multiple_of(32), signed);
        return b.cast(cast, wide, ty);
    }
    let (size, _) = magnitude(b, x, signed);
    let zeros = b.emit(Op::Unary(UnaryOp::LeadingZeros), b.dfg.ty(x), &[size]);
    let (zeros, spare) = (b.resize(zeros, 32, false), b.int(Type::I32, i64::from(bits) - 64));
    let excess = b.binary(USubSat, spare, zeros);
    let amount = b.resize(excess, bits, false);
    let top = b.binary(LShr, size, amount);
    let back = b.binary(Shl, top, amount);
    let is_exact = b.compare(Eq, back, size);
    let top = b.resize(top, 64, false);
    let sticky = b.binary_const(Or, top, 1);
    let top = b.select(is_exact, top, sticky);
    let rounded = b.cast(CastOp::UiToFp, top, ty);
    // Scaling is exact in a double, whose exponent reaches every width.
    let (rounded, exponent) = (b.cast(CastOp::FpExt, rounded, Type::F64), b.binary_const(Add, excess, 1023));
    let exponent = b.resize(exponent, 64, false);
    let scale = b.binary_const(Shl, exponent, 52);
    let scale = b.cast(CastOp::Bitcast, scale, Type::F64);
    let scaled = b.binary(FMul, rounded, scale);
    let result = b.cast(CastOp::FpTrunc, scaled, ty);
    if !signed {
        return result;
    }
    let (is_negative, negated) = (b.compare_const(Slt, x, 0), b.emit(Op::Unary(UnaryOp::FNeg), ty, &[result]));
    b.select(is_negative, negated, result)
}

fn from_float(b: &mut Builder, x: Value, ty: Type) -> Value {
    const UNIT_EXPONENT: i64 = 1023 + 52;
    let double = b.cast(CastOp::FpExt, x, Type::F64);
    let raw = b.cast(CastOp::Bitcast, double, Type::I64);
    let (fraction, upper) = (b.binary_const(And, raw, (1 << 52) - 1), b.binary_const(LShr, raw, 52));
    let (mantissa, exponent, unit) =
        (b.binary_const(Or, fraction, 1 << 52), b.binary_const(And, upper, 0x7ff), b.int(Type::I64, UNIT_EXPONENT));
    let (down, up) = (b.binary(USubSat, unit, exponent), b.binary(USubSat, exponent, unit));
    let down = b.binary_const(UMin, down, 63);
    let (whole, sign) = (b.binary(LShr, mantissa, down), sign_of(b, raw));
    let [whole, up, sign] = [whole, up, sign].map(|part| b.resize(part, ty.bits(), true));
    let size = b.binary(Shl, whole, up);
    negate_if(b, size, sign)
}
