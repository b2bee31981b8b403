//! Expands each operation that has no instruction of its own. What is left on fewer than 32 bits either ignores the
//! upper bits of its register or is a cast or a compare.

use super::division::{self, Reciprocal};
use super::{BuildHexagon, memory};
use crate::Hexagon;
use crate::isa::op;
use hexweave_mir::cfg::{Block, Cfg};
use hexweave_mir::context::OptLevel;
use hexweave_mir::ir::BinaryOp::*;
use hexweave_mir::ir::{
    BinaryOp, Builder, CastOp, Flags, Function, Inst, Intrinsic, Op, Type, UnaryOp, Value, zero_extend,
};
use hexweave_mir::machine::Opcode;
use rustc_hash::FxHashMap;

const HALF: Type = Type::Scalar(hexweave_mir::ir::Scalar::Float(16));

struct Expander<'a> {
    target: &'a Hexagon,
    cfg: &'a Cfg,
    level: OptLevel,
    /// By divisor, signedness and the block that computes it.
    reciprocals: FxHashMap<(Value, bool, Block), Reciprocal>,
}

pub(super) fn run(target: &Hexagon, function: &mut Function, level: OptLevel) {
    let mut expander = Expander { target, cfg: &function.cfg, level, reciprocals: FxHashMap::default() };
    function.dfg.rewrite(&function.cfg, |b, inst| expander.expand(b, inst));
}

/// A narrow integer as a word.
fn promote(b: &mut Builder, value: Value, signed: bool) -> Value {
    let bits = b.dfg.ty(value).bits();
    match b.dfg.as_const(value) {
        _ if bits >= 32 => value,
        Some(number) => b.word(if signed { number } else { zero_extend(number, bits) as i64 }),
        None => b.resize(value, 32, signed),
    }
}

/// Narrows a word that is known to fit.
fn demote(b: &mut Builder, word: Value, ty: Type, signed: bool) -> Value {
    b.emit_with(Op::Cast(CastOp::Trunc), ty, &[word], if signed { Flags::NSW } else { Flags::NUW })
}

impl Expander<'_> {
    fn expand(&mut self, b: &mut Builder, inst: &Inst) -> Option<Value> {
        let (ty, args) = (inst.ty, &inst.args[..]);
        let is_narrow = |ty: Type| ty.is_int() && ty.bits() < 32;
        match inst.op {
            Op::Load(_) | Op::Store(_) | Op::LoadIf(_) | Op::StoreIf(_) => memory::split_access(b, inst),
            _ if ty.is_vector() || ty.bits() > 64 => None,
            _ if ty == HALF || args.iter().any(|&arg| b.dfg.ty(arg) == HALF) => self.half(b, inst),
            Op::Binary(kind) if ty.is_float() => self.float(b, kind, args),
            Op::Binary(kind) if is_narrow(ty) => self.narrow(b, kind, args[0], args[1]),
            Op::Binary(kind) => self.wide(b, kind, args[0], args[1]),
            Op::Fma if ty == Type::F64 => Some(b.call_runtime("fma", ty, args, false)),
            Op::Unary(kind) => unary(b, kind, args[0]),
            Op::ICmp(predicate) if b.dfg.ty(args[0]) == Type::I1 => {
                let [x, y] = [args[0], args[1]].map(|arg| promote(b, arg, predicate.is_signed()));
                Some(b.compare(predicate, x, y))
            }
            Op::Cast(kind @ (CastOp::SiToFp | CastOp::UiToFp)) if is_narrow(b.dfg.ty(args[0])) => {
                let word = promote(b, args[0], kind == CastOp::SiToFp);
                Some(b.cast(kind, word, ty))
            }
            Op::Cast(kind @ (CastOp::FpToSi | CastOp::FpToUi)) if is_narrow(ty) => {
                let word = b.cast(CastOp::FpToSi, args[0], Type::I32);
                Some(demote(b, word, ty, kind == CastOp::FpToSi))
            }
            Op::Intrinsic(Intrinsic::FunnelShiftLeft) => Some(funnel_shift(b, true, args)),
            Op::Intrinsic(Intrinsic::FunnelShiftRight) => Some(funnel_shift(b, false, args)),
            Op::Intrinsic(Intrinsic::Assume | Intrinsic::LifetimeStart | Intrinsic::LifetimeEnd) => {
                Some(b.dfg.undef(Type::I32))
            }
            Op::Intrinsic(_) => memory::expand_block(b, inst, self.level),
            _ => None,
        }
    }

    /// Computes on `half` in a wider float, which has more than twice its digits and so rounds alike.
    fn half(&mut self, b: &mut Builder, inst: &Inst) -> Option<Value> {
        let wide = match inst.op {
            Op::Unary(kind @ (UnaryOp::FNeg | UnaryOp::FAbs)) => {
                let (op, mask) = if kind == UnaryOp::FNeg { (Xor, 0x8000) } else { (And, 0x7fff) };
                let bits = b.cast(CastOp::Bitcast, inst.args[0], Type::I16);
                let result = b.binary_const(op, bits, mask);
                return Some(b.cast(CastOp::Bitcast, result, HALF));
            }
            Op::Cast(CastOp::Bitcast) => return None,
            Op::Cast(CastOp::FpTrunc) => inst.args[0],
            Op::Binary(_) | Op::Fma | Op::FCmp(_) | Op::Cast(_) => {
                let mut wider = Inst { ty: if inst.ty == HALF { Type::F32 } else { inst.ty }, ..inst.clone() };
                for arg in &mut wider.args {
                    if b.dfg.ty(*arg) == HALF {
                        let bits = b.cast(CastOp::Bitcast, *arg, Type::I16);
                        let word = b.resize(bits, 32, false);
                        *arg = b.call_runtime("__extendhfsf2", Type::F32, &[word], false);
                    }
                }
                match wider.op {
                    Op::Cast(cast @ CastOp::FpExt) => b.cast(cast, wider.args[0], wider.ty),
                    _ => self.expand(b, &wider).unwrap_or_else(|| b.emit(wider.op, wider.ty, &wider.args)),
                }
            }
            _ => return None,
        };
        let routine = if b.dfg.ty(wide) == Type::F64 { "__truncdfhf2" } else { "__truncsfhf2" };
        Some(if inst.ty == HALF { b.call_runtime(routine, HALF, &[wide], false) } else { wide })
    }

    fn float(&self, b: &mut Builder, kind: BinaryOp, args: &[Value]) -> Option<Value> {
        let (ty, version) = (b.dfg.ty(args[0]), self.target.version);
        let name = match (kind, ty == Type::F64) {
            (FRem, false) => "fmodf",
            (FDiv, false) if self.level == OptLevel::Size => "__hexagon_divsf3",
            (FRem, true) => "fmod",
            (FDiv, true) => "__hexagon_divdf3",
            (FAdd, true) if version < 66 => "__hexagon_adddf3",
            (FSub, true) if version < 66 => "__hexagon_subdf3",
            (FMul, true) if version < 67 => "__hexagon_muldf3",
            (FMin, true) if version < 67 => "fmin",
            (FMax, true) if version < 67 => "fmax",
            _ => return None,
        };
        Some(b.call_runtime(name, ty, args, false))
    }

    fn narrow(&mut self, b: &mut Builder, kind: BinaryOp, x: Value, y: Value) -> Option<Value> {
        let ty = b.dfg.ty(x);
        let signed = matches!(kind, SDiv | SRem | AShr | SMin | SMax | SAddSat | SSubSat);
        let word = match (kind, ty.bits()) {
            (Add | Sub, 1) => return Some(b.binary(Xor, x, y)),
            (Mul, 1) => return Some(b.binary(And, x, y)),
            (Shl | LShr | AShr, 1) => return Some(x),
            (Add | Sub | Mul | And | Or | Xor, _) => return None,
            (Shl, _) if b.dfg.as_const(y).is_some() => return None,
            (Shl, _) => {
                let amount = promote(b, y, false);
                return Some(b.binary(Shl, x, amount));
            }
            (SAddSat, 16) => b.machine(op::A2_addh_l16_sat_ll, Type::I32, &[x, y]),
            (SSubSat, 16) => b.machine(op::A2_subh_l16_sat_ll, Type::I32, &[x, y]),
            (SAddSat | SSubSat | UAddSat | USubSat, bits) => {
                let [x, y] = [x, y].map(|arg| promote(b, arg, signed));
                let exact = b.binary(if matches!(kind, SAddSat | UAddSat) { Add } else { Sub }, x, y);
                let least = if signed { -1 << (bits - 1) } else { 0 };
                let raised = b.binary_const(SMax, exact, least);
                b.binary_const(SMin, raised, least + (1 << bits) - 1)
            }
            _ => {
                let [x, y] = [x, y].map(|arg| promote(b, arg, signed));
                self.wide(b, kind, x, y).unwrap_or_else(|| b.binary(kind, x, y))
            }
        };
        Some(demote(b, word, ty, signed))
    }

    fn wide(&mut self, b: &mut Builder, kind: BinaryOp, x: Value, y: Value) -> Option<Value> {
        Some(match kind {
            SDiv | UDiv | SRem | URem => self.divide(b, kind, x, y),
            UAddSat => {
                let room = b.binary_const(Xor, y, -1);
                let bounded = b.binary(UMin, x, room);
                b.binary(Add, bounded, y)
            }
            USubSat => {
                let bounded = b.binary(UMax, x, y);
                b.binary(Sub, bounded, y)
            }
            SSubSat if b.dfg.ty(x) == Type::I64 => {
                // x - y = !(!x + y), and the complement maps each limit to the other.
                let complement = b.binary_const(Xor, x, -1);
                let sum = b.binary(SAddSat, complement, y);
                b.binary_const(Xor, sum, -1)
            }
            _ => return None,
        })
    }

    fn divide(&mut self, b: &mut Builder, kind: BinaryOp, x: Value, y: Value) -> Value {
        let is_word = b.dfg.ty(x) == Type::I32;
        if let Some(divisor) = b.dfg.as_const(y).filter(|&divisor| divisor != 0)
            && (is_word || self.level == OptLevel::Speed || divisor.unsigned_abs().is_power_of_two())
        {
            return division::by_constant(b, kind, x, divisor);
        }
        let Some(inner) = self.cfg.loops().loop_of(b.block).filter(|_| is_word && self.level == OptLevel::Speed) else {
            return division::by_call(b, kind, x, y);
        };
        // The reciprocal cannot trap, so that of an invariant divisor is computed ahead of the loop.
        let is_invariant = b.dfg.block_of(y).is_none_or(|home| !self.cfg.loops().contains(inner, home));
        let ahead = self.cfg.entering_block(inner).filter(|_| is_invariant);
        let key = (y, matches!(kind, SDiv | SRem), ahead.unwrap_or(b.block));
        let reciprocal = *self.reciprocals.entry(key).or_insert_with(|| match ahead {
            Some(block) => division::reciprocal(&mut Builder::at_end(b.dfg, block), kind, y),
            None => division::reciprocal(b, kind, y),
        });
        division::by_reciprocal(b, kind, x, y, reciprocal)
    }
}

fn unary(b: &mut Builder, kind: UnaryOp, x: Value) -> Option<Value> {
    let (ty, bits) = (b.dfg.ty(x), b.dfg.ty(x).bits());
    let spare = 32 - i64::from(bits);
    let pick = |word, pair| if bits == 64 { pair } else { word };
    let word = match kind {
        UnaryOp::FNeg | UnaryOp::FAbs | UnaryOp::Freeze => return None,
        UnaryOp::Abs if bits >= 32 => return None,
        UnaryOp::Abs => {
            let word = promote(b, x, true);
            b.emit(Op::Unary(kind), Type::I32, &[word])
        }
        UnaryOp::CountOnes => {
            let word = promote(b, x, false);
            let pair = b.resize(word, 64, false);
            b.machine(op::S5_popcountp, Type::I32, &[pair])
        }
        UnaryOp::LeadingZeros => {
            let word = promote(b, x, false);
            let zeros = b.machine(pick(op::S2_cl0, op::S2_cl0p), Type::I32, &[word]);
            if spare > 0 { b.binary_const(Add, zeros, -spare) } else { zeros }
        }
        UnaryOp::TrailingZeros => {
            let word = promote(b, x, false);
            let bounded = if spare > 0 { b.binary_const(Or, word, 1 << bits) } else { word };
            b.machine(pick(op::S2_ct0, op::S2_ct0p), Type::I32, &[bounded])
        }
        UnaryOp::BitReverse if bits == 64 => return Some(b.machine(op::S2_brevp, ty, &[x])),
        UnaryOp::ByteSwap if bits == 64 => {
            let halves = [b.binary_const(LShr, x, 32), x].map(|half| {
                let word = b.resize(half, 32, false);
                b.machine(op::A2_swiz, Type::I32, &[word])
            });
            return Some(b.machine(Opcode::PAIR, ty, &halves));
        }
        UnaryOp::BitReverse | UnaryOp::ByteSwap => {
            let word = if bits == 1 { promote(b, x, false) } else { x };
            let opcode = if kind == UnaryOp::ByteSwap { op::A2_swiz } else { op::S2_brev };
            let reversed = b.machine(opcode, Type::I32, &[word]);
            if spare > 0 { b.binary_const(LShr, reversed, spare) } else { reversed }
        }
    };
    Some(if bits < 32 { demote(b, word, ty, false) } else { b.resize(word, bits, false) })
}

fn funnel_shift(b: &mut Builder, left: bool, args: &[Value]) -> Value {
    let (high, low, ty) = (args[0], args[1], b.dfg.ty(args[0]));
    let bits = i64::from(ty.bits());
    if let Some(amount) = b.dfg.as_const(args[2]).map(|amount| amount & (bits - 1)) {
        let rotation = b.word(if left { amount } else { bits - amount });
        match (amount, bits) {
            (0, _) => return if left { high } else { low },
            (_, 32) if high == low => return b.machine(op::S6_rol_i_r, ty, &[high, rotation]),
            (_, 64) if high == low => return b.machine(op::S6_rol_i_p, ty, &[high, rotation]),
            _ => {}
        }
    }
    let amount = match b.dfg.as_const(args[2]) {
        Some(amount) => b.int(Type::int(ty.bits().max(32)), amount & (bits - 1)),
        None => {
            let amount = promote(b, args[2], false);
            b.binary_const(And, amount, bits - 1)
        }
    };
    let both = match bits {
        64 => {
            // The second part moves by 64 less the amount, in two steps because that can be the whole width.
            let (first, second, forth, back) = if left { (high, low, Shl, LShr) } else { (low, high, LShr, Shl) };
            let (rest, once) = (b.binary_const(Xor, amount, 63), b.binary_const(back, second, 1));
            let (first, second) = (b.binary(forth, first, amount), b.binary(back, once, rest));
            return b.binary(Or, first, second);
        }
        32 => b.machine(Opcode::PAIR, Type::I64, &[low, high]),
        _ => {
            let [high, low] = [high, low].map(|half| promote(b, half, false));
            let high = b.binary_const(Shl, high, bits);
            b.binary(Or, high, low)
        }
    };
    let shifted = b.binary(if left { Shl } else { LShr }, both, amount);
    let result = if left { b.binary_const(LShr, shifted, bits) } else { shifted };
    b.resize(result, ty.bits(), false)
}
