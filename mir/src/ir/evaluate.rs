//! What the integer operations compute, for folding and for the interpreter.

use super::{BinaryOp, UnaryOp};

/// The low `bits` of a number, from 1 to 128, as a signed number.
pub(super) fn signed(number: i128, bits: u32) -> i128 {
    number << (128 - bits) >> (128 - bits)
}

pub(super) fn unsigned(number: i128, bits: u32) -> u128 {
    (number as u128) << (128 - bits) >> (128 - bits)
}

impl BinaryOp {
    /// The result for integers that are sign-extended from `bits`, unless the operation traps or gives poison.
    pub fn evaluate(self, a: i64, b: i64, bits: u32) -> Option<i64> {
        self.evaluate_wide(a.into(), b.into(), bits).map(|result| result as i64)
    }

    pub(super) fn evaluate_wide(self, a: i128, b: i128, bits: u32) -> Option<i128> {
        use BinaryOp::*;
        let (x, y, most) = (unsigned(a, bits), unsigned(b, bits), i128::MAX >> (128 - bits));
        let amount = (y < bits.into()).then_some(y as u32);
        let result = match self {
            Add => a.wrapping_add(b),
            Sub => a.wrapping_sub(b),
            Mul => a.wrapping_mul(b),
            SDiv => a.checked_div(b)?,
            SRem => a.checked_rem(b)?,
            UDiv => x.checked_div(y)? as i128,
            URem => x.checked_rem(y)? as i128,
            And => a & b,
            Or => a | b,
            Xor => a ^ b,
            Shl => a << amount?,
            LShr => (x >> amount?) as i128,
            AShr => a >> amount?,
            SMin => a.min(b),
            SMax => a.max(b),
            UMin => x.min(y) as i128,
            UMax => x.max(y) as i128,
            SAddSat => a.saturating_add(b).clamp(!most, most),
            SSubSat => a.saturating_sub(b).clamp(!most, most),
            UAddSat => x.saturating_add(y).min(unsigned(-1, bits)) as i128,
            USubSat => x.saturating_sub(y) as i128,
            FAdd | FSub | FMul | FDiv | FRem | FMin | FMax => return None,
        };
        Some(signed(result, bits))
    }
}

impl UnaryOp {
    /// The result for a number, or a float's bits, sign-extended from `bits`.
    pub fn evaluate(self, number: i64, bits: u32) -> i64 {
        self.evaluate_wide(number.into(), bits) as i64
    }

    pub(super) fn evaluate_wide(self, number: i128, bits: u32) -> i128 {
        let (x, spare) = (unsigned(number, bits), 128 - bits);
        let result = match self {
            Self::Abs => number.wrapping_abs(),
            Self::CountOnes => x.count_ones().into(),
            Self::LeadingZeros => (x.leading_zeros() - spare).into(),
            Self::TrailingZeros => x.trailing_zeros().min(bits).into(),
            Self::ByteSwap => (x.swap_bytes() >> spare) as i128,
            Self::BitReverse => (x.reverse_bits() >> spare) as i128,
            Self::FNeg => number ^ 1 << (bits - 1),
            Self::FAbs => number & !(1 << (bits - 1)),
            Self::Freeze => number,
        };
        signed(result, bits)
    }
}
