//! Arithmetic on rows of limbs.

use super::is_illegal;
use crate::legalize::split::{PartTypes, Parts, Split, Splitter};
use hexweave_mir::ir::BinaryOp::{self, AShr, Add, And, LShr, Mul, Or, Shl, Sub, Xor};
use hexweave_mir::ir::IntPredicate::{self, Eq, Ne, Sge, Sgt, Sle, Slt, Uge, Ugt, Ule, Ult};
use hexweave_mir::ir::{Builder, CastOp, Dfg, Inst, Intrinsic, Op, Type, UnaryOp, Value};
use smallvec::smallvec;

pub(super) struct Limbs;

fn limb_bits(bits: u32) -> u32 {
    if (33..=64).contains(&bits) { 64 } else { 32 }
}

fn join_words(b: &mut Builder, low: Value, high: Value) -> Value {
    let [low, high] = [low, high].map(|word| b.resize(word, 64, false));
    let high = b.binary_const(Shl, high, 32);
    b.binary(Or, low, high)
}

impl Limbs {
    /// An operand's limbs, the top one extended from the width.
    fn extended(&self, out: &mut Split, value: Value, signed: bool) -> Parts {
        let (mut limbs, bits) = (out.parts(self, value), out.b.dfg.ty(value).bits());
        let (b, top) = (&mut out.b, limbs.len() - 1);
        let width = b.dfg.ty(limbs[top]).bits();
        let spare = i64::from(bits.next_multiple_of(width) - bits);
        if spare > 0 && signed {
            let raised = b.binary_const(Shl, limbs[top], spare);
            limbs[top] = b.binary_const(AShr, raised, spare);
        } else if spare > 0 {
            limbs[top] = b.binary_const(And, limbs[top], !(-1 << (i64::from(width) - spare)));
        }
        limbs
    }

    fn resize(&self, out: &mut Split, value: Value, bits: u32, signed: bool) -> Parts {
        let from = out.b.dfg.ty(value).bits();
        let mut limbs = if bits > from { self.extended(out, value, signed) } else { out.parts(self, value) };
        let b = &mut out.b;
        if bits <= 64 {
            let whole = if limbs.len() > 1 && bits > 32 { join_words(b, limbs[0], limbs[1]) } else { limbs[0] };
            return smallvec![b.resize(
                whole,
                if is_illegal(Type::int(bits)) { limb_bits(bits) } else { bits },
                signed
            )];
        }
        if from <= 64 {
            let high = (from > 32).then(|| b.binary_const(LShr, limbs[0], 32));
            limbs = [limbs[0]].into_iter().chain(high).map(|word| b.resize(word, 32, signed)).collect();
        }
        let fill = if signed { b.binary_const(AShr, limbs[limbs.len() - 1], 31) } else { b.int(Type::I32, 0) };
        limbs.resize(bits.div_ceil(32) as usize, fill);
        limbs
    }

    fn binary(&self, out: &mut Split, op: BinaryOp, x: Value, y: Value) -> Parts {
        let is_shift = matches!(op, Shl | LShr | AShr);
        let xs = if matches!(op, LShr | AShr) { self.extended(out, x, op == AShr) } else { out.parts(self, x) };
        let known = out.b.dfg.as_const(y).filter(|&amount| amount >= 0);
        let ys = if is_shift && known.is_none() { self.extended(out, y, false) } else { out.parts(self, y) };
        let b = &mut out.b;
        match op {
            _ if xs.len() == 1 || matches!(op, And | Or | Xor) => {
                xs.iter().zip(&ys).map(|(&x, &y)| b.binary(op, x, y)).collect()
            }
            Add | Sub => {
                let mut carry = b.int(Type::I64, 0);
                let limb = |(&x, &y)| {
                    let [x, y] = [x, y].map(|word| b.resize(word, 64, false));
                    let plain = b.binary(op, x, y);
                    let total = b.binary(Add, plain, carry);
                    carry = b.binary_const(AShr, total, 32);
                    b.resize(total, 32, false)
                };
                xs.iter().zip(&ys).map(limb).collect()
            }
            Mul => multiply(b, &xs, &ys),
            _ => shift(b, op, xs, ys[0]),
        }
    }

    /// The highest limbs that differ decide.
    fn compare(&self, out: &mut Split, predicate: IntPredicate, x: Value, y: Value) -> Value {
        let [xs, ys] = [x, y].map(|value| self.extended(out, value, predicate.is_signed()));
        let unsigned = [(Slt, Ult), (Sle, Ule), (Sgt, Ugt), (Sge, Uge)].into_iter().find(|pair| pair.0 == predicate);
        let predicate_at = |index| unsigned.filter(|_| index + 1 < xs.len()).map_or(predicate, |pair| pair.1);
        let b = &mut out.b;
        (1..xs.len()).fold(b.compare(predicate_at(0), xs[0], ys[0]), |lower, index| {
            let (is_tied, here) =
                (b.compare(Eq, xs[index], ys[index]), b.compare(predicate_at(index), xs[index], ys[index]));
            b.select(is_tied, lower, here)
        })
    }

    fn unary(&self, out: &mut Split, op: UnaryOp, x: Value) -> Parts {
        let (mut limbs, bits) = (self.extended(out, x, false), out.b.dfg.ty(x).bits());
        let (b, ty) = (&mut out.b, Type::int(limb_bits(bits)));
        let spare = i64::from(bits.next_multiple_of(ty.bits()) - bits);
        if matches!(op, UnaryOp::LeadingZeros | UnaryOp::ByteSwap | UnaryOp::BitReverse) {
            limbs.reverse();
        }
        let results: Parts = limbs.iter().map(|&limb| b.emit(Op::Unary(op), ty, &[limb])).collect();
        if matches!(op, UnaryOp::ByteSwap | UnaryOp::BitReverse) {
            let amount = b.int(ty, spare);
            return if results.len() == 1 {
                smallvec![b.binary(LShr, results[0], amount)]
            } else {
                shift(b, LShr, results, amount)
            };
        }
        // A count of zeros goes on into the next limb only through a limb of zeros.
        let zero = b.int(ty, 0);
        let total = limbs.iter().zip(results).rfold(zero, |beyond, (&limb, here)| {
            let is_zero = b.compare_const(Eq, limb, 0);
            let beyond = if op == UnaryOp::CountOnes { beyond } else { b.select(is_zero, beyond, zero) };
            b.binary(Add, here, beyond)
        });
        limbs.fill(zero);
        limbs[0] = match op {
            UnaryOp::LeadingZeros => b.binary_const(Add, total, -spare),
            _ => b.binary_const(BinaryOp::UMin, total, bits.into()),
        };
        limbs
    }

    /// Loads or stores exactly the value's bytes, in pieces that are powers of two.
    fn access(&self, out: &mut Split, inst: &Inst) -> Parts {
        let stored = inst.op.is_store().then(|| self.extended(out, inst.args[1], false));
        let ty = if stored.is_some() { out.b.dfg.ty(inst.args[1]) } else { inst.ty };
        let (width, guard) = (limb_bits(ty.bits()), &inst.args[1 + usize::from(stored.is_some())..]);
        let mut limbs: Parts = smallvec![out.b.int(Type::int(width), 0); ty.bits().div_ceil(width) as usize];
        let mut offset = 0;
        while offset < ty.bytes() {
            let size = (1 << (ty.bytes() - offset).ilog2()).min(width / 8);
            let (limb, position) = ((offset * 8 / width) as usize, i64::from(offset * 8 % width));
            if let Some(stored) = &stored {
                let shifted = out.b.binary_const(LShr, stored[limb], position);
                let piece = out.b.resize(shifted, size * 8, false);
                out.access_part(inst, offset.into(), Type::Void, &[&[piece], guard].concat());
            } else {
                let piece = out.access_part(inst, offset.into(), Type::int(size * 8), guard);
                let piece = out.b.resize(piece, width, false);
                let placed = out.b.binary_const(Shl, piece, position);
                limbs[limb] = out.b.binary(Or, placed, limbs[limb]);
            }
            offset += size;
        }
        limbs
    }
}

fn multiply(b: &mut Builder, xs: &[Value], ys: &[Value]) -> Parts {
    let mut sums: Parts = smallvec![b.int(Type::I32, 0); xs.len()];
    for (row, &x) in xs.iter().enumerate() {
        let mut carry = b.int(Type::I64, 0);
        for (sum, &y) in sums[row..].iter_mut().zip(ys) {
            let [x, y, old] = [x, y, *sum].map(|word| b.resize(word, 64, false));
            let (product, addend) = (b.binary(Mul, x, y), b.binary(Add, old, carry));
            let total = b.binary(Add, addend, product);
            (*sum, carry) = (b.resize(total, 32, false), b.binary_const(LShr, total, 32));
        }
    }
    sums
}

/// Moves whole limbs by each power of two in the amount, and then bits.
fn shift(b: &mut Builder, op: BinaryOp, mut limbs: Parts, amount: Value) -> Parts {
    let (count, known) = (limbs.len(), b.dfg.as_const(amount));
    let fill = if op == AShr { b.binary_const(AShr, limbs[count - 1], 31) } else { b.int(Type::I32, 0) };
    // A left shift is a right shift of the limbs in reverse.
    if op == Shl {
        limbs.reverse();
    }
    let at = |limbs: &Parts, index: usize| limbs.get(index).copied().unwrap_or(fill);
    for distance in (0..=(count - 1).ilog2()).map(|power| 1 << power) {
        let bit = b.binary_const(And, amount, 32 * distance as i64);
        let moves = b.compare_const(Ne, bit, 0);
        let limb = |index| match known {
            Some(amount) => at(&limbs, index + (amount as usize >> 5 & distance)),
            None => b.select(moves, at(&limbs, index + distance), limbs[index]),
        };
        limbs = (0..count).map(limb).collect();
    }
    let limb = |index| match op {
        Shl => {
            b.emit(Op::Intrinsic(Intrinsic::FunnelShiftLeft), Type::I32, &[limbs[index], at(&limbs, index + 1), amount])
        }
        _ => b.emit(
            Op::Intrinsic(Intrinsic::FunnelShiftRight),
            Type::I32,
            &[at(&limbs, index + 1), limbs[index], amount],
        ),
    };
    if op == Shl { (0..count).rev().map(limb).collect() } else { (0..count).map(limb).collect() }
}

impl Splitter for Limbs {
    fn part_types(&self, dfg: &Dfg, value: Value) -> Option<PartTypes> {
        let bits = Some(dfg.ty(value)).filter(|&ty| is_illegal(ty))?.bits();
        Some(smallvec![Type::int(limb_bits(bits)); bits.div_ceil(limb_bits(bits)) as usize])
    }

    fn constant_part(&self, dfg: &mut Dfg, constant: Value, index: usize, ty: Type) -> Value {
        let number = match dfg[constant].op {
            Op::ConstBytes(id) => {
                dfg.bytes[id].iter().skip(index * 4).take(4).rfold(0, |sum, &byte| sum << 8 | i64::from(byte))
            }
            _ => dfg.as_const(constant).unwrap_or(0) >> (index * 32).min(63),
        };
        dfg.int(ty, number)
    }

    fn rewrite(&self, out: &mut Split, value: Value, inst: &Inst) -> Result<Option<Parts>, String> {
        let types = || inst.args.iter().chain([&value]).map(|&each| out.b.dfg.ty(each));
        let Some(odd) = types().find(|&ty| is_illegal(ty)) else { return Ok(None) };
        let refusal = Err(format!("this use of `i{}` is not supported", odd.bits()));
        Ok(Some(match inst.op {
            _ if types().any(|ty| ty.bits() >= super::WIDTH_LIMIT) => return refusal,
            Op::Binary(op) => self.binary(out, op, inst.args[0], inst.args[1]),
            Op::ICmp(predicate) => smallvec![self.compare(out, predicate, inst.args[0], inst.args[1])],
            Op::Unary(op) => self.unary(out, op, inst.args[0]),
            Op::Cast(cast @ (CastOp::Trunc | CastOp::ZExt | CastOp::SExt)) => {
                self.resize(out, inst.args[0], inst.ty.bits(), cast == CastOp::SExt)
            }
            op if op.access().is_some_and(|access| !access.atomic) => self.access(out, inst),
            Op::Switch(_) if odd.bits() < 64 => {
                out.b.dfg[value].args[0] = self.extended(out, inst.args[0], true)[0];
                return Ok(None);
            }
            _ => return refusal,
        }))
    }
}
