//! Integer division, which the processor lacks: a multiplication for a constant divisor, a reciprocal by Newton's
//! method inside a loop, where a call would forbid a hardware loop, and otherwise a library routine.

use super::BuildHexagon;
use crate::isa::op;
use hexweave_mir::ir::BinaryOp::{AShr, Add, And, LShr, Mul, SDiv, SRem, Sub, UDiv, UMax, Xor};
use hexweave_mir::ir::{BinaryOp, Builder, CastOp, IntPredicate, Op, Type, UnaryOp, Value, zero_extend};

fn is_signed(kind: BinaryOp) -> bool {
    matches!(kind, SDiv | SRem)
}

fn is_quotient(kind: BinaryOp) -> bool {
    matches!(kind, SDiv | UDiv)
}

pub(super) fn by_call(b: &mut Builder, kind: BinaryOp, x: Value, y: Value) -> Value {
    let ty = b.dfg.ty(x);
    let sign = if is_signed(kind) { "" } else { "u" };
    let (name, size) = (if is_quotient(kind) { "div" } else { "mod" }, if ty == Type::I64 { "di" } else { "si" });
    b.call_runtime(&format!("__hexagon_{sign}{name}{size}3"), ty, &[x, y], false)
}

/// The divisor is not zero.
pub(super) fn by_constant(b: &mut Builder, kind: BinaryOp, x: Value, divisor: i64) -> Value {
    let unsigned = zero_extend(divisor, b.dfg.ty(x).bits());
    if kind == BinaryOp::URem && unsigned.is_power_of_two() {
        return b.binary_const(And, x, (unsigned - 1) as i64);
    }
    let quotient = if is_signed(kind) { signed_quotient(b, x, divisor) } else { unsigned_quotient(b, x, unsigned) };
    if is_quotient(kind) {
        return quotient;
    }
    let product = b.binary_const(Mul, quotient, divisor);
    b.binary(Sub, x, product)
}

/// The least shift, and its multiplier, with which `x * multiplier >> (bits + shift)` is `x / divisor` for every
/// `x` up to `2^precision`. The divisor is no power of two, and is below `2^(bits - 1)`.
fn magic(divisor: u64, bits: u32, precision: u32) -> (u128, i64) {
    let divisor = u128::from(divisor);
    let candidates = (0..bits).map(|shift| ((1u128 << (bits + shift)).div_ceil(divisor), shift));
    let mut exact =
        candidates.filter(|&(m, shift)| m * divisor - (1 << (bits + shift)) < 1 << (bits + shift - precision));
    let (multiplier, shift) = exact.next().expect("the shift that reaches the divisor's width is exact");
    (multiplier, shift.into())
}

fn shift_right(b: &mut Builder, kind: BinaryOp, x: Value, amount: i64) -> Value {
    if amount == 0 { x } else { b.binary_const(kind, x, amount) }
}

fn unsigned_quotient(b: &mut Builder, x: Value, divisor: u64) -> Value {
    let bits = b.dfg.ty(x).bits();
    if divisor.is_power_of_two() {
        return shift_right(b, LShr, x, divisor.trailing_zeros().into());
    }
    if divisor >> (bits - 1) != 0 {
        let reaches = b.compare_const(IntPredicate::Uge, x, divisor as i64);
        return b.resize(reaches, bits, false);
    }
    let is_narrow = b.dfg[x].op == Op::Cast(CastOp::ZExt);
    let precision = if is_narrow { b.dfg.ty(b.dfg[x].args[0]).bits() } else { bits };
    let (multiplier, shift) = magic(divisor, bits, precision);
    let high = high_product(b, x, multiplier as i64);
    if multiplier >> bits == 0 {
        return shift_right(b, LShr, high, shift);
    }
    // The multiplier's top bit adds `x` itself; halving first keeps the sum in range.
    let rest = b.binary(Sub, x, high);
    let half = b.binary_const(LShr, rest, 1);
    let sum = b.binary(Add, half, high);
    shift_right(b, LShr, sum, shift - 1)
}

fn signed_quotient(b: &mut Builder, x: Value, divisor: i64) -> Value {
    let (ty, size) = (b.dfg.ty(x), divisor.unsigned_abs());
    let bits = i64::from(ty.bits());
    let sign = b.binary_const(AShr, x, bits - 1);
    let quotient = if size == 1 {
        x
    } else if size.is_power_of_two() {
        let shift = i64::from(size.trailing_zeros());
        let bias = b.binary_const(LShr, if shift == 1 { x } else { sign }, bits - shift);
        let biased = b.binary(Add, x, bias);
        b.binary_const(AShr, biased, shift)
    } else {
        let (multiplier, shift) = magic(size, ty.bits(), ty.bits() - 1);
        let factor = b.int(ty, multiplier as i64);
        let high = if ty == Type::I32 {
            b.machine(if multiplier >> 31 == 0 { op::M2_mpy_up } else { op::M2_mpysu_up }, ty, &[x, factor])
        } else {
            let (high, excess) = (high_product(b, x, multiplier as i64), b.binary(And, sign, factor));
            b.binary(Sub, high, excess)
        };
        let floor = shift_right(b, AShr, high, shift);
        b.binary(Sub, floor, sign)
    };
    let zero = b.int(ty, 0);
    if divisor < 0 { b.binary(Sub, zero, quotient) } else { quotient }
}

/// The upper half of an unsigned product.
fn high_product(b: &mut Builder, x: Value, factor: i64) -> Value {
    if b.dfg.ty(x) == Type::I32 {
        let factor = b.word(factor);
        return b.machine(op::M2_mpyu_up, Type::I32, &[x, factor]);
    }
    let split = |b: &mut Builder, value| (b.binary_const(And, value, 0xffff_ffff), b.binary_const(LShr, value, 32));
    let multiply_add = |b: &mut Builder, value, factor, addend| {
        let product = b.binary_const(Mul, value, factor);
        b.binary(Add, addend, product)
    };
    let ((x_low, x_high), low, high) = (split(b, x), factor & 0xffff_ffff, (factor as u64 >> 32) as i64);
    let lowest = b.binary_const(Mul, x_low, low);
    let carry = b.binary_const(LShr, lowest, 32);
    let first = multiply_add(b, x_high, low, carry);
    let (first_low, first_high) = split(b, first);
    let second = multiply_add(b, x_low, high, first_low);
    let carry = b.binary_const(LShr, second, 32);
    let carries = b.binary(Add, first_high, carry);
    multiply_add(b, x_high, high, carries)
}

/// What depends on a 32-bit divisor alone.
#[derive(Clone, Copy)]
pub(super) struct Reciprocal {
    magnitude: Value,
    /// At most `2^32 / magnitude`, and so near it that a quotient falls short by at most 2.
    estimate: Value,
}

pub(super) fn reciprocal(b: &mut Builder, kind: BinaryOp, y: Value) -> Reciprocal {
    let magnitude = if is_signed(kind) { b.emit(Op::Unary(UnaryOp::Abs), Type::I32, &[y]) } else { y };
    // The tangent 2.828 - 2d lies below 1/d, by at most 18% for d from a half to 1. Each step squares the error.
    let zeros = b.machine(op::S2_cl0, Type::I32, &[magnitude]);
    let scaled = b.binary(BinaryOp::Shl, magnitude, zeros);
    let (intercept, top, zero) = (b.word(0x6a09_e667), b.word(31), b.word(0));
    let (tangent, shift) = (b.binary(Sub, intercept, scaled), b.binary(Sub, top, zeros));
    let start = b.binary(LShr, tangent, shift);
    let (mut estimate, negated) = (b.binary_const(UMax, start, 1), b.binary(Sub, zero, magnitude));
    for _ in 0..4 {
        let error = b.binary(Mul, negated, estimate);
        let step = b.machine(op::M2_mpyu_up, Type::I32, &[estimate, error]);
        estimate = b.binary(Add, estimate, step);
    }
    Reciprocal { magnitude, estimate }
}

pub(super) fn by_reciprocal(b: &mut Builder, kind: BinaryOp, x: Value, y: Value, reciprocal: Reciprocal) -> Value {
    let Reciprocal { magnitude, estimate } = reciprocal;
    let dividend = if is_signed(kind) { b.emit(Op::Unary(UnaryOp::Abs), Type::I32, &[x]) } else { x };
    let mut quotient = b.machine(op::M2_mpyu_up, Type::I32, &[dividend, estimate]);
    let product = b.binary(Mul, quotient, magnitude);
    let mut remainder = b.binary(Sub, dividend, product);
    for _ in 0..2 {
        let is_short = b.compare(IntPredicate::Uge, remainder, magnitude);
        let (more, less) = (b.binary_const(Add, quotient, 1), b.binary(Sub, remainder, magnitude));
        (quotient, remainder) = (b.select(is_short, more, quotient), b.select(is_short, less, remainder));
    }
    let result = if is_quotient(kind) { quotient } else { remainder };
    if !is_signed(kind) {
        return result;
    }
    let sign = if is_quotient(kind) { b.binary(Xor, x, y) } else { x };
    let (is_negative, zero) = (b.compare_const(IntPredicate::Slt, sign, 0), b.word(0));
    let negated = b.binary(Sub, zero, result);
    b.select(is_negative, negated, result)
}
