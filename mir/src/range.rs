//! Signed and unsigned bounds and known zero bits of integers and addresses. A vector's range covers every lane.

use crate::ir::{BinaryOp, CastOp, Dfg, Flags, Function, IntPredicate, Module, Op, Scalar, UnaryOp, Value};
use crate::ir::{sign_extend, zero_extend};
use rustc_hash::FxHashMap;

/// What is known of a number of up to 64 bits. Both pairs of bounds are inclusive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Range {
    pub bits: u32,
    pub min: i64,
    pub max: i64,
    pub umin: u64,
    pub umax: u64,
    /// The bits that may be set.
    pub maybe_ones: u64,
}

/// Inclusive bounds on an exact integer.
pub type Interval = (i128, i128);

/// The bounds of a product. They saturate far outside every 64-bit range.
pub fn multiply_intervals(a: Interval, b: Interval) -> Interval {
    let corners = [(a.0, b.0), (a.0, b.1), (a.1, b.0), (a.1, b.1)];
    let products = corners.map(|(x, y)| x.saturating_mul(y).clamp(-1 << 100, 1 << 100));
    products.iter().fold((products[0], products[0]), |(low, high), &each| (low.min(each), high.max(each)))
}

impl Range {
    pub fn full(bits: u32) -> Self {
        let bits = bits.clamp(1, 64);
        let (min, umax) = (i64::MIN >> (64 - bits), zero_extend(-1, bits));
        Self { bits, min, max: !min, umin: 0, umax, maybe_ones: umax }
    }

    pub fn constant(number: i64, bits: u32) -> Self {
        let (signed, unsigned) = (sign_extend(number, bits), zero_extend(number, bits));
        Self { bits, min: signed, max: signed, umin: unsigned, umax: unsigned, maybe_ones: unsigned }
    }

    /// The numbers of an interval, each wrapped to `bits`.
    pub fn wrapping((low, high): Interval, bits: u32) -> Self {
        let mut range = Self::full(bits);
        if low >= -1 << 99 && high <= 1 << 99 && (0..=i128::from(range.umax)).contains(&(high - low)) {
            let (low, high) = (low as i64, high as i64);
            if sign_extend(low, bits) <= sign_extend(high, bits) {
                (range.min, range.max) = (sign_extend(low, bits), sign_extend(high, bits));
            }
            if zero_extend(low, bits) <= zero_extend(high, bits) {
                (range.umin, range.umax) = (zero_extend(low, bits), zero_extend(high, bits));
                range.maybe_ones = u64::MAX.checked_shr(range.umax.leading_zeros()).unwrap_or(0);
            }
        }
        range
    }

    /// The numbers with no bit set outside a mask.
    pub fn masked(maybe_ones: u64, bits: u32) -> Self {
        let maybe_ones = zero_extend(maybe_ones as i64, bits);
        Self { maybe_ones, ..Self::wrapping((0, maybe_ones.into()), bits) }
    }

    /// The multiples of `2^zeros`.
    pub fn aligned(zeros: u32, bits: u32) -> Self {
        Self::masked(u64::MAX.checked_shl(zeros).unwrap_or(0), bits)
    }

    pub fn interval(self, signed: bool) -> Interval {
        if signed { (self.min.into(), self.max.into()) } else { (self.umin.into(), self.umax.into()) }
    }

    pub fn as_constant(self) -> Option<i64> {
        (self.min == self.max).then_some(self.min)
    }

    pub fn is_non_negative(self) -> bool {
        self.min >= 0
    }

    /// The least width that holds the value as a signed number.
    pub fn signed_bits(self) -> u32 {
        let needed = |number: i64| 65 - (number ^ (number >> 63)).leading_zeros();
        needed(self.min).max(needed(self.max))
    }

    /// The least width that holds the value as an unsigned number.
    pub fn unsigned_bits(self) -> u32 {
        64 - self.umax.leading_zeros()
    }

    pub fn trailing_zeros(self) -> u32 {
        self.maybe_ones.trailing_zeros().min(self.bits)
    }

    pub fn union(self, other: Self) -> Self {
        Self {
            bits: self.bits,
            min: self.min.min(other.min),
            max: self.max.max(other.max),
            umin: self.umin.min(other.umin),
            umax: self.umax.max(other.umax),
            maybe_ones: self.maybe_ones | other.maybe_ones,
        }
    }

    /// What both say. Where they contradict each other the code cannot run, and the first is kept.
    pub fn intersect(self, other: Self) -> Self {
        let meet = |a: Self, b: Self| {
            let maybe_ones = a.maybe_ones & b.maybe_ones;
            let (umin, umax) = (a.umin.max(b.umin), a.umax.min(b.umax).min(maybe_ones));
            let both = Self { bits: a.bits, min: a.min.max(b.min), max: a.max.min(b.max), umin, umax, maybe_ones };
            if both.min <= both.max && umin <= umax { both } else { a }
        };
        let both = meet(self, other);
        let both = meet(both, Self::wrapping(both.interval(true), self.bits));
        meet(both, Self::wrapping(both.interval(false), self.bits))
    }

    /// The part of the range for which `self predicate other` can hold.
    pub fn satisfying(self, predicate: IntPredicate, other: Self) -> Self {
        use IntPredicate::*;
        let (own, (low, high)) = (self.interval(predicate.is_signed()), other.interval(predicate.is_signed()));
        let allowed = match predicate {
            Eq => return self.intersect(other),
            Ne if low != high => return self,
            Ne => {
                let trim = |range: Self, signed| {
                    let ((low, high), (banned, _)) = (range.interval(signed), other.interval(signed));
                    let rest = (low + i128::from(low == banned), high - i128::from(high == banned));
                    range.intersect(Self::wrapping(rest, self.bits))
                };
                return trim(trim(self, true), false);
            }
            Slt | Ult => (own.0, own.1.min(high - 1)),
            Sle | Ule => (own.0, own.1.min(high)),
            Sgt | Ugt => (own.0.max(low + 1), own.1),
            Sge | Uge => (own.0.max(low), own.1),
        };
        self.intersect(Self::wrapping(allowed, self.bits))
    }

    /// Whether `a predicate b` holds for all `a` of this range and `b` of the other.
    pub fn always(self, predicate: IntPredicate, other: Self) -> bool {
        use IntPredicate::*;
        let (a, b) = (self.interval(predicate.is_signed()), other.interval(predicate.is_signed()));
        match predicate {
            Eq => a.0 == a.1 && a == b,
            Ne => [Slt, Sgt, Ult, Ugt].iter().any(|&order| self.always(order, other)),
            Slt | Ult => a.1 < b.0,
            Sle | Ule => a.1 <= b.0,
            Sgt | Ugt => a.0 > b.1,
            Sge | Uge => a.0 >= b.1,
        }
    }

    /// The range after truncation or extension.
    pub fn resize(self, bits: u32, signed: bool) -> Self {
        let (low_bits, range) = (self.maybe_ones as i64, Self::wrapping(self.interval(signed), bits));
        if bits < self.bits {
            let other = Self::wrapping(self.interval(!signed), bits);
            return range.intersect(other).intersect(Self::masked(self.maybe_ones, bits));
        }
        range.intersect(Self::masked(if signed { sign_extend(low_bits, self.bits) } else { low_bits } as u64, bits))
    }

    /// The exact result of `Add`, `Sub`, `Mul` or `Shl`, both operands read as signed or both as unsigned.
    pub fn exact(self, op: BinaryOp, other: Self, signed: bool) -> Option<Interval> {
        let (a, b) = (self.interval(signed), other.interval(signed));
        match op {
            BinaryOp::Add => Some((a.0 + b.0, a.1 + b.1)),
            BinaryOp::Sub => Some((a.0 - b.1, a.1 - b.0)),
            BinaryOp::Mul => Some(multiply_intervals(a, b)),
            BinaryOp::Shl => Some(multiply_intervals(a, (1 << other.umin.min(63), 1 << other.umax.min(63)))),
            _ => None,
        }
    }

    /// Whether `Add`, `Sub`, `Mul` or `Shl` is known not to overflow.
    pub fn never_wraps(self, op: BinaryOp, other: Self, signed: bool) -> bool {
        let (least, most) = Self::full(self.bits).interval(signed);
        self.exact(op, other, signed).is_some_and(|(low, high)| least <= low && high <= most)
    }

    /// The range of an operation's result.
    pub fn binary(self, op: BinaryOp, other: Self, flags: Flags) -> Self {
        use BinaryOp::*;
        let bits = self.bits;
        let within = |interval| Self::wrapping(interval, bits);
        let clamped = |(low, high): Interval, signed| {
            let (least, most) = Self::full(bits).interval(signed);
            within((low.clamp(least, most), high.clamp(least, most)))
        };
        let signed = matches!(op, SDiv | SRem | AShr | SMin | SMax | SAddSat | SSubSat);
        let (a, b) = (self.interval(signed), other.interval(signed));
        let (near, far) = (other.umin.min(63) as u32, other.umax.min(63) as u32);
        let either = Self::masked(self.maybe_ones | other.maybe_ones, bits);
        match op {
            Add | Sub | Mul | Shl => {
                let result = |signed, promise| match self.exact(op, other, signed) {
                    Some(exact) if flags.contains(promise) => clamped(exact, signed),
                    exact => exact.map_or(Self::full(bits), within),
                };
                let known = match op {
                    Shl if near == far => Self::masked(self.maybe_ones << near, bits),
                    Shl => Self::aligned(self.trailing_zeros() + near, bits),
                    Mul => Self::aligned(self.trailing_zeros() + other.trailing_zeros(), bits),
                    _ => Self::aligned(either.trailing_zeros(), bits),
                };
                result(true, Flags::NSW).intersect(result(false, Flags::NUW)).intersect(known)
            }
            And | Or | Xor => {
                let half = 1i128 << (self.signed_bits().max(other.signed_bits()) - 1);
                let known = match op {
                    And => Self::masked(self.maybe_ones & other.maybe_ones, bits).intersect(within((0, a.1.min(b.1)))),
                    Or => either.intersect(within((a.0.max(b.0), either.umax.into()))),
                    _ => either,
                };
                known.intersect(within((-half, half - 1)))
            }
            LShr if near == far => {
                within((a.0 >> far, a.1 >> near)).intersect(Self::masked(self.maybe_ones >> near, bits))
            }
            LShr | AShr => within(((a.0 >> near).min(a.0 >> far), (a.1 >> near).max(a.1 >> far))),
            UDiv => within((a.0 / b.1.max(1), a.1 / b.0.max(1))),
            SDiv if b.0 > 0 => within(((a.0 / b.0).min(a.0 / b.1), (a.1 / b.0).max(a.1 / b.1))),
            URem | SRem => {
                let most = (b.0.abs().max(b.1.abs()) - 1).max(0);
                within((a.0.clamp(-most, 0), a.1.clamp(0, most)))
            }
            SMin | UMin => self.union(other).intersect(within((a.0.min(b.0), a.1.min(b.1)))),
            SMax | UMax => self.union(other).intersect(within((a.0.max(b.0), a.1.max(b.1)))),
            SAddSat | UAddSat => clamped((a.0 + b.0, a.1 + b.1), signed),
            SSubSat | USubSat => clamped((a.0 - b.1, a.1 - b.0), signed),
            _ => Self::full(bits),
        }
    }
}

/// How far a query follows operands. Earlier answers are kept, so queries in program order see further.
const DEPTH_LIMIT: u32 = 24;

/// The ranges of values, found on demand. It holds no borrow, so a pass may add instructions between queries; it
/// must [`forget`](Ranges::forget) a value whose result it changes.
#[derive(Clone, Debug, Default)]
pub struct Ranges {
    known: FxHashMap<Value, Range>,
}

impl Ranges {
    /// Also knows the alignment of parameters and globals.
    pub fn with_alignments(function: &Function, module: &Module) -> Self {
        let mut ranges = Self::default();
        for (value, inst) in function.dfg.values.iter().filter(|(_, inst)| inst.ty.is_ptr()) {
            let align = match inst.op {
                Op::Param(index) => function.signature.params.get(index as usize).map_or(1, |param| param.align),
                Op::GlobalAddress(global) => module.globals[global].align,
                _ => continue,
            };
            ranges.assume(value, Range::aligned(align.max(1).trailing_zeros(), inst.ty.bits()));
        }
        ranges
    }

    pub fn assume(&mut self, value: Value, range: Range) {
        self.known.insert(value, range);
    }

    pub fn forget(&mut self, value: Value) {
        self.known.remove(&value);
    }

    /// The range of a value with lanes of up to 64 bits.
    pub fn of(&mut self, dfg: &Dfg, value: Value) -> Range {
        self.find(dfg, value, 0)
    }

    fn find(&mut self, dfg: &Dfg, value: Value, depth: u32) -> Range {
        let value = dfg.resolve(value);
        let (inst, bits) = (&dfg[value], dfg.ty(value).lane_bits());
        let is_integer = matches!(inst.ty.element(), Some(Scalar::Int(..=64) | Scalar::Ptr(_)));
        match (inst.op, self.known.get(&value)) {
            _ if !is_integer => Range::full(bits),
            (Op::Const(number), _) => Range::constant(number, bits),
            (_, Some(&range)) => range,
            (op, None) if op.is_load() || depth > DEPTH_LIMIT => Range::full(bits),
            _ => {
                let range = self.compute(dfg, value, depth + 1).unwrap_or(Range::full(bits));
                self.known.insert(value, range);
                range
            }
        }
    }

    fn compute(&mut self, dfg: &Dfg, value: Value, depth: u32) -> Option<Range> {
        let (inst, bits) = (&dfg[value], dfg.ty(value).lane_bits());
        let mut arg = |index: usize| self.find(dfg, inst.args[index], depth);
        Some(match inst.op {
            Op::Binary(op) => arg(0).binary(op, arg(1), inst.flags),
            Op::Cast(CastOp::SExt) => arg(0).resize(bits, true),
            Op::Cast(CastOp::ZExt | CastOp::Trunc | CastOp::PtrToInt | CastOp::IntToPtr) => {
                (dfg.ty(inst.args[0]).lane_bits() <= 64).then(|| arg(0).resize(bits, false))?
            }
            Op::Unary(UnaryOp::Abs) => {
                let (low, high) = arg(0).interval(true);
                Range::wrapping((low.max(-high).max(0), high.max(-low)), bits)
            }
            Op::Unary(UnaryOp::CountOnes | UnaryOp::LeadingZeros | UnaryOp::TrailingZeros) => {
                Range::wrapping((0, bits.into()), bits)
            }
            Op::Select => arg(1).union(arg(2)),
            Op::Splat | Op::ExtractLane => arg(0),
            Op::Shuffle(_) | Op::InsertLane => arg(0).union(arg(1)),
            Op::PtrAdd(scale) => {
                Range::aligned(arg(0).trailing_zeros().min(arg(1).trailing_zeros() + scale.trailing_zeros()), bits)
            }
            Op::Alloca { align_log2 } => Range::aligned(align_log2.into(), bits),
            Op::ConstBytes(bytes) => {
                let number = |lane: &[u8]| lane.iter().rev().fold(0, |number, &byte| number << 8 | i64::from(byte));
                let lanes = dfg.bytes[bytes].chunks(bits.div_ceil(8) as usize);
                lanes.map(|lane| Range::constant(number(lane), bits)).reduce(Range::union)?
            }
            Op::Phi if inst.args.len() <= 8 => self.phi(dfg, value, depth)?,
            _ => return None,
        })
    }

    /// A phi covers its inputs. One that only steps on from itself keeps their alignment, and one of their bounds.
    fn phi(&mut self, dfg: &Dfg, phi: Value, depth: u32) -> Option<Range> {
        let full = Range::full(dfg.ty(phi).lane_bits());
        self.known.insert(phi, full);
        let args = dfg[phi].args.iter().map(|&arg| dfg.resolve(arg));
        let is_step = |&arg: &Value| {
            matches!(dfg[arg].op, Op::Binary(BinaryOp::Add | BinaryOp::LShr) | Op::PtrAdd(_))
                && dfg.resolve(dfg[arg].args[0]) == phi
        };
        let inputs = args.clone().filter(|arg| !is_step(arg));
        let mut range = inputs.map(|arg| self.find(dfg, arg, depth)).reduce(Range::union)?;
        let mut steps = args.filter(is_step);
        if let Some(next) = steps.next() {
            let (inst, step) = (&dfg[next], self.find(dfg, dfg[next].args[1], depth));
            let (low, high) = range.interval(true);
            let scale = if let Op::PtrAdd(scale) = inst.op { scale } else { 1 };
            let zeros = range.trailing_zeros().min(step.trailing_zeros() + scale.trailing_zeros());
            let counts = inst.op == Op::Binary(BinaryOp::Add) && inst.flags.contains(Flags::NSW);
            let bounds = match inst.op {
                _ if steps.any(|other| other != next) => return None,
                Op::Binary(BinaryOp::LShr) => return Some(Range::wrapping((0, range.umax.into()), full.bits)),
                _ if counts && step.min >= 0 => (low, full.max.into()),
                _ if counts && step.max <= 0 => (full.min.into(), high),
                _ => full.interval(true),
            };
            range = Range::wrapping(bounds, full.bits).intersect(Range::aligned(zeros, full.bits));
        }
        Some(range)
    }
}

#[cfg(test)]
mod tests;
