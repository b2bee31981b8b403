//! Constant folding and identities. Constants end up on the right, and forms stay those that LLVM prefers.

use super::numbering::Numbering;
use crate::analysis::scev::is_analyzable;
use hexweave_mir::ir::BinaryOp::{self, *};
use hexweave_mir::ir::{CastOp, Flags, Inst, IntPredicate, Op, Type, UnaryOp, Value, sign_extend, zero_extend};
use hexweave_mir::range::Range;

impl Numbering<'_> {
    /// A simpler value for a pure instruction. It may also bring the instruction's operands into order.
    pub(super) fn fold(&mut self, value: Value) -> Option<Value> {
        let Inst { op, ty, flags, .. } = self.dfg[value];
        let first = *self.dfg[value].args.first()?;
        match op {
            Op::Select => self.fold_select(value),
            Op::Cast(CastOp::Bitcast) => {
                let source = if self.dfg[first].op == op { self.dfg[first].args[0] } else { first };
                [first, source].into_iter().find(|&each| self.dfg.ty(each) == ty)
            }
            _ if !is_analyzable(ty) || !is_analyzable(self.dfg.ty(first)) => None,
            Op::Binary(_) | Op::ICmp(_) => {
                let inst = &self.dfg[value];
                let is_backward = self.dfg[first].op.is_constant() && !self.dfg[inst.args[1]].op.is_constant();
                let swapped = match op {
                    Op::ICmp(predicate) => Some(Op::ICmp(predicate.swapped())),
                    Op::Binary(binary) if binary.is_commutative() => Some(op),
                    _ => None,
                };
                if let Some(swapped) = swapped.filter(|_| is_backward) {
                    self.dfg[value].op = swapped;
                    self.dfg[value].args.swap(0, 1);
                }
                let (a, b) = (self.dfg[value].args[0], self.dfg[value].args[1]);
                match (self.dfg[value].op, self.dfg.as_const(b)) {
                    (Op::Binary(op), Some(number)) => self.fold_with_constant(op, a, number, flags),
                    (Op::Binary(op), None) => self.fold_binary(op, a, b),
                    (Op::ICmp(predicate), _) => self.fold_compare(value, predicate, a, b),
                    _ => None,
                }
            }
            Op::Cast(cast) => self.fold_cast(cast, first, ty),
            Op::Unary(unary) => match self.dfg.as_const(first) {
                Some(number) => Some(self.dfg.int(ty, unary.evaluate(number, ty.bits()))),
                None => (unary == UnaryOp::Abs && self.range(first).is_non_negative()).then_some(first),
            },
            Op::PtrAdd(scale) => self.fold_offset(first, self.dfg[value].args[1], scale, flags),
            _ => None,
        }
    }

    fn operands(&self, value: Value, op: BinaryOp) -> Option<(Value, Value)> {
        let inst = &self.dfg[value];
        let is_sum = op == Add && inst.op == Op::Binary(Or) && inst.flags.contains(Flags::DISJOINT);
        (inst.op == Op::Binary(op) || is_sum).then(|| (inst.args[0], inst.args[1]))
    }

    fn with_constant(&self, value: Value, op: BinaryOp) -> Option<(Value, i64)> {
        self.operands(value, op).and_then(|(a, b)| Some((a, self.dfg.as_const(b)?)))
    }

    fn binary(&mut self, op: BinaryOp, a: Value, b: Value) -> Value {
        self.emit(Op::Binary(op), self.dfg.ty(a), &[a, b], Flags::empty())
    }

    fn binary_const(&mut self, op: BinaryOp, a: Value, number: i64, flags: Flags) -> Value {
        let (ty, b) = (self.dfg.ty(a), self.dfg.int(self.dfg.ty(a), number));
        self.emit(Op::Binary(op), ty, &[a, b], flags)
    }

    fn fold_binary(&mut self, op: BinaryOp, a: Value, b: Value) -> Option<Value> {
        let ty = self.dfg.ty(a);
        let negated = |this: &Self, value| {
            this.operands(value, Sub).filter(|&(zero, _)| this.dfg.as_const(zero) == Some(0)).map(|pair| pair.1)
        };
        match op {
            Sub | Xor if a == b => Some(self.dfg.int(ty, 0)),
            And | Or | SMin | SMax | UMin | UMax if a == b => Some(a),
            Shl | LShr | AShr if self.dfg.as_const(a) == Some(0) => Some(a),
            Add => [(a, b), (b, a)].into_iter().find_map(|(a, b)| match self.operands(b, Sub)? {
                (x, y) if y == a => Some(x),
                _ => negated(self, b).map(|y| self.binary(Sub, a, y)),
            }),
            Sub => match (self.operands(a, Add), self.operands(b, Sub)) {
                (Some((x, y)), _) if y == b => Some(x),
                (Some((x, y)), _) if x == b => Some(y),
                (_, Some((x, y))) if x == a => Some(y),
                _ => negated(self, b).map(|y| self.binary(Add, a, y)),
            },
            _ => None,
        }
    }

    fn fold_with_constant(&mut self, op: BinaryOp, a: Value, number: i64, flags: Flags) -> Option<Value> {
        let (ty, bits, none) = (self.dfg.ty(a), self.dfg.ty(a).bits(), Flags::empty());
        if let Some(known) = self.dfg.as_const(a) {
            return op.evaluate(known, number, bits).map(|result| self.dfg.int(ty, result));
        }
        let unsigned = zero_extend(number, bits);
        match (op, number) {
            (Add | Sub | Or | Xor | Shl | LShr | AShr, 0) | (Mul | UDiv | SDiv, 1) | (And, -1) => return Some(a),
            (Mul | And, 0) | (Or, -1) => return Some(self.dfg.int(ty, number)),
            (Mul, -1) => {
                let zero = self.dfg.int(ty, 0);
                return Some(self.binary(Sub, zero, a));
            }
            (Shl | LShr | AShr, _) if unsigned >= bits.into() => return None,
            _ => {}
        }
        let inner = self.with_constant(a, op);
        let has_negation = number != i64::MIN >> (64 - bits);
        match (op, inner) {
            // Where the promise fails, `or` differs from the sum that the analyses take it for.
            (Or, _) if flags.contains(Flags::DISJOINT) && bits >= 32 && number > 0 => {
                Some(self.binary_const(Add, a, number, Flags::NSW | Flags::NUW))
            }
            (Sub, _) => Some(self.binary_const(
                Add,
                a,
                number.wrapping_neg(),
                if has_negation { flags & Flags::NSW } else { none },
            )),
            (Add, Some((x, first))) => {
                let sum = i128::from(first) + i128::from(number);
                let inner_flags =
                    if self.dfg[a].op == Op::Binary(Or) { Flags::NSW | Flags::NUW } else { self.dfg[a].flags };
                let fits = i128::from(sign_extend(sum as i64, bits)) == sum;
                Some(self.binary_const(Add, x, sum as i64, if fits { flags & inner_flags } else { none }))
            }
            (Add, None) => {
                let (first, x) = self.operands(a, Sub).filter(|_| self.has_one_use(a))?;
                let sum = self.dfg.as_const(first)?.wrapping_add(number);
                let sum = self.dfg.int(ty, sum);
                Some(self.binary(Sub, sum, x))
            }
            (Mul | And | Or | Xor | SMin | SMax | UMin | UMax, Some((x, first))) => {
                Some(self.binary_const(op, x, op.evaluate(first, number, bits)?, none))
            }
            (Shl | LShr | AShr, Some((x, first))) if (0..i64::from(bits) - number).contains(&first) => {
                Some(self.binary_const(op, x, first + number, flags & self.dfg[a].flags))
            }
            (Shl | LShr, None) => {
                let (x, _) =
                    self.with_constant(a, if op == Shl { LShr } else { Shl }).filter(|pair| pair.1 == number)?;
                Some(self.binary_const(And, x, op.evaluate(-1, number, bits)?, none))
            }
            (Mul, None) if number > 0 && unsigned.is_power_of_two() => {
                Some(self.binary_const(Shl, a, unsigned.ilog2().into(), flags))
            }
            (Xor, None) if ty == Type::I1 && self.has_one_use(a) => match self.dfg[a].op {
                Op::ICmp(predicate) => {
                    let args = self.dfg[a].args.clone();
                    Some(self.emit(Op::ICmp(predicate.negated()), ty, &args, none))
                }
                _ => None,
            },
            (And, None) => match self.range(a).maybe_ones {
                ones if ones & unsigned == 0 => Some(self.dfg.int(ty, 0)),
                ones => (ones & !unsigned == 0).then_some(a),
            },
            (SMin | SMax | UMin | UMax, None) => {
                use IntPredicate::{Sge, Sle, Uge, Ule};
                let keeps = [(SMin, Sle), (SMax, Sge), (UMin, Ule), (UMax, Uge)].iter().find(|pair| pair.0 == op)?.1;
                self.range(a).always(keeps, Range::constant(number, bits)).then_some(a)
            }
            (UDiv | URem | SDiv | SRem, _) => self.fold_division(op, a, number),
            _ => None,
        }
    }

    /// Divides a number that is not negative by a shift, or a small one by a narrow multiplication.
    fn fold_division(&mut self, op: BinaryOp, a: Value, number: i64) -> Option<Value> {
        let (range, bits, none) = (self.range(a), self.dfg.ty(a).bits(), Flags::empty());
        let (divisor, is_quotient) = (zero_extend(number, bits), matches!(op, UDiv | SDiv));
        if divisor == 0 || (matches!(op, SDiv | SRem) && (number < 0 || !range.is_non_negative())) {
            return None;
        }
        if divisor.is_power_of_two() {
            let (op, operand) =
                if is_quotient { (LShr, divisor.ilog2().into()) } else { (And, number.wrapping_sub(1)) };
            return Some(self.binary_const(op, a, operand, none));
        }
        if bits > 32 {
            return None;
        }
        // The factor rounds 2^shift / divisor up. It serves while its excess, times the dividend, stays below 2^shift.
        let factor = |shift: u32| (1u64 << shift).div_ceil(divisor);
        let shift = (1..32).find(|&shift| (factor(shift) * divisor - (1 << shift)) * range.umax < 1 << shift)?;
        if factor(shift) * range.umax > u32::MAX.into() {
            return None;
        }
        let wide = if bits == 32 { a } else { self.emit(Op::Cast(CastOp::ZExt), Type::I32, &[a], none) };
        let product = self.binary_const(Mul, wide, factor(shift) as i64, Flags::NUW);
        let mut quotient = self.binary_const(LShr, product, shift.into(), none);
        if bits < 32 {
            quotient = self.emit(Op::Cast(CastOp::Trunc), Type::int(bits), &[quotient], none);
        }
        if is_quotient {
            return Some(quotient);
        }
        let multiple = self.binary_const(Mul, quotient, number, Flags::NUW);
        Some(self.binary(Sub, a, multiple))
    }

    fn fold_compare(&mut self, value: Value, predicate: IntPredicate, a: Value, b: Value) -> Option<Value> {
        let mut truth = (a == b).then(|| predicate.holds(0, 0));
        truth = truth.or_else(|| self.conditions.decide(self.dfg, self.cfg, self.block, value));
        if let (None, Some(number)) = (truth, self.dfg.as_const(b)) {
            let (range, constant) = (self.range(a), Range::constant(number, self.dfg.ty(a).bits()));
            truth = [(predicate, true), (predicate.negated(), false)]
                .into_iter()
                .find_map(|(predicate, truth)| range.always(predicate, constant).then_some(truth));
            let inst = &self.dfg[a];
            if truth.is_none() && inst.op == Op::Cast(CastOp::ZExt) && self.dfg.ty(inst.args[0]) == Type::I1 {
                let (flag, [if_clear, if_set]) = (inst.args[0], [0, 1].map(|bit| predicate.holds(bit, number)));
                return (if_clear != if_set).then(|| self.binary_const(Xor, flag, if_clear.into(), Flags::empty()));
            }
        }
        truth.map(|truth| self.dfg.int(Type::I1, truth.into()))
    }

    fn fold_cast(&mut self, cast: CastOp, source: Value, ty: Type) -> Option<Value> {
        use CastOp::{IntToPtr, PtrToInt, SExt, Trunc, ZExt};
        if let (Some(number), Trunc | SExt | ZExt) = (self.dfg.as_const(source), cast) {
            let number = if cast == ZExt { zero_extend(number, self.dfg.ty(source).bits()) as i64 } else { number };
            return Some(self.dfg.int(ty, number));
        }
        let Op::Cast(first) = self.dfg[source].op else { return None };
        let original = self.dfg[source].args[0];
        let (from, middle) = (self.dfg.ty(original), self.dfg.ty(source).bits());
        let combined = match (first, cast) {
            (IntToPtr, PtrToInt) | (SExt | ZExt, Trunc) if from == ty => return Some(original),
            (SExt | ZExt | Trunc, Trunc) if from.bits() > ty.bits() => Trunc,
            (SExt | ZExt, Trunc | SExt) | (ZExt, ZExt) => first,
            (Trunc, SExt) if from == ty => return (self.range(original).signed_bits() <= middle).then_some(original),
            (Trunc, ZExt) if from == ty => return (self.range(original).unsigned_bits() <= middle).then_some(original),
            _ => return None,
        };
        Some(self.emit(Op::Cast(combined), ty, &[original], Flags::empty()))
    }

    fn fold_select(&mut self, value: Value) -> Option<Value> {
        use IntPredicate::*;
        let (ty, [condition, a, b]) = (self.dfg.ty(value), [0, 1, 2].map(|index| self.dfg[value].args[index]));
        if let Some(truth) = self.settle_condition(value, 0) {
            return Some(if truth { a } else { b });
        }
        if a == b {
            return Some(a);
        }
        if self.dfg.ty(condition) != Type::I1 {
            return None;
        }
        if let Some((inverse, _)) = self.with_constant(condition, Xor) {
            return Some(self.emit(Op::Select, ty, &[inverse, b, a], Flags::empty()));
        }
        let arm = |arm: Value, index: usize| match &self.dfg[arm] {
            inst if inst.op == Op::Select && inst.args[0] == condition => inst.args[index],
            _ => arm,
        };
        if let arms @ [if_true, if_false] = [arm(a, 1), arm(b, 2)]
            && arms != [a, b]
        {
            return Some(self.emit(Op::Select, ty, &[condition, if_true, if_false], Flags::empty()));
        }
        if !ty.is_int() || ty.bits() > 64 {
            return None;
        }
        match (self.dfg.as_const(a), self.dfg.as_const(b)) {
            (Some(_), Some(inverts)) if ty == Type::I1 => {
                return Some(self.binary_const(Xor, condition, inverts, Flags::empty()));
            }
            (Some(-1), None) if ty == Type::I1 => return Some(self.binary(Or, condition, b)),
            (None, Some(0)) if ty == Type::I1 => return Some(self.binary(And, condition, a)),
            _ => {}
        }
        let Op::ICmp(predicate) = self.dfg[condition].op else { return None };
        let op = match self.dfg[condition].args[..] {
            [x, y] if (x, y) == (a, b) => predicate,
            [x, y] if (y, x) == (a, b) => predicate.swapped(),
            _ => return None,
        };
        Some(match op {
            Eq => b,
            Ne => a,
            Slt | Sle => self.binary(SMin, a, b),
            Sgt | Sge => self.binary(SMax, a, b),
            Ult | Ule => self.binary(UMin, a, b),
            Ugt | Uge => self.binary(UMax, a, b),
        })
    }

    /// A constant offset is counted in bytes, and joins the one before it.
    fn fold_offset(&mut self, base: Value, index: Value, scale: u32, flags: Flags) -> Option<Value> {
        let bytes = self.dfg.as_const(index)?.wrapping_mul(scale.into());
        let inner = &self.dfg[base];
        let earlier = (inner.op == Op::PtrAdd(1)).then(|| self.dfg.as_const(inner.args[1])).flatten();
        let (base, bytes, flags) = match earlier {
            _ if bytes == 0 => return Some(base),
            Some(earlier) => (inner.args[0], bytes.wrapping_add(earlier), flags & inner.flags),
            None if scale == 1 => return None,
            None => (base, bytes, flags),
        };
        let offset = self.dfg.int(self.dfg.ty(index), bytes);
        Some(self.emit(Op::PtrAdd(1), self.dfg.ty(base), &[base, offset], flags))
    }
}
