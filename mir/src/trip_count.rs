//! The closed form of a loop's trip count, shared by scalar evolution and the hardware-loop pass.
//!
//! A test sees `start`, `start + step`, `start + 2 * step`, ... and the loop goes on while `value predicate bound`
//! holds. [`count`] gives how often the test passes before it first fails. That is how often the back edge is
//! taken, so the header runs once more. No operation that it builds can trap, even where its conditions fail.

use crate::ir::{BinaryOp, IntPredicate, sign_extend, zero_extend};
use smallvec::SmallVec;

/// Builds wrapping arithmetic of the counter's width.
pub trait Arithmetic {
    type Value: Copy;

    /// `number` is sign-extended from the counter's width.
    fn constant(&mut self, number: i64) -> Self::Value;

    /// The sign-extended number that a value is known to be.
    fn as_constant(&self, value: Self::Value) -> Option<i64>;

    /// `op` is `Add`, `Sub`, `Mul`, `UDiv`, `URem`, `LShr`, `And`, `SMin`, `SMax`, `UMin` or `UMax`.
    fn binary(&mut self, op: BinaryOp, a: Self::Value, b: Self::Value) -> Self::Value;

    /// Whether a comparison is known to hold whenever the loop is entered.
    fn proves(&mut self, _predicate: IntPredicate, _a: Self::Value, _b: Self::Value) -> bool {
        false
    }
}

/// What the program promises about a counter. Each promise spares a condition or an operation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Promises {
    /// No tested value has wrapped: as a signed number for a signed predicate, else as an unsigned one that moves
    /// in the predicate's direction.
    pub no_wrap: bool,
    /// `start` is itself the result of such a step, as when the bumped counter is tested.
    pub stepped: bool,
    /// The test is the loop's only way out, and the loop ends.
    pub finite: bool,
}

/// The loop goes on while `start + k * step  predicate  bound`.
#[derive(Clone, Copy, Debug)]
pub struct Test<V> {
    pub start: V,
    pub step: V,
    pub bound: V,
    pub predicate: IntPredicate,
    /// From 1 to 64.
    pub bits: u32,
    pub promises: Promises,
}

/// `a predicate b`
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Condition<V> {
    pub predicate: IntPredicate,
    pub a: V,
    pub b: V,
}

#[derive(Clone, Debug)]
pub struct Count<V> {
    /// An unsigned number of the counter's width. One more, the trip count, may be `2^bits`.
    pub backedges: V,
    /// The count is right where all of these hold.
    pub conditions: SmallVec<[Condition<V>; 2]>,
}

/// The count of a test, or none if a constant step is zero or leads away from the bound, or a condition is false.
pub fn count<A: Arithmetic>(arithmetic: &mut A, test: &Test<A::Value>) -> Option<Count<A::Value>> {
    let mut solver = Solver { arithmetic, test, conditions: SmallVec::new() };
    let backedges = match test.predicate {
        IntPredicate::Eq => solver.while_equal(),
        IntPredicate::Ne => solver.until_equal(),
        _ => solver.until_past(),
    }?;
    Some(Count { backedges, conditions: solver.conditions })
}

/// The `x` with `odd * x == 1` modulo `2^64`, by Newton's method.
pub fn modular_inverse(odd: u64) -> u64 {
    (0..5).fold(odd, |x, _| x.wrapping_mul(2u64.wrapping_sub(odd.wrapping_mul(x))))
}

struct Solver<'a, A: Arithmetic> {
    arithmetic: &'a mut A,
    test: &'a Test<A::Value>,
    conditions: SmallVec<[Condition<A::Value>; 2]>,
}

impl<A: Arithmetic> Solver<'_, A> {
    fn constant(&mut self, number: i64) -> A::Value {
        self.arithmetic.constant(sign_extend(number, self.test.bits))
    }

    /// Folds constants and identities, so that a builder of instructions need not.
    fn binary(&mut self, op: BinaryOp, a: A::Value, b: A::Value) -> A::Value {
        let (x, y) = (self.arithmetic.as_constant(a), self.arithmetic.as_constant(b));
        if let Some(number) = x.zip(y).and_then(|(x, y)| op.evaluate(x, y, self.test.bits)) {
            return self.constant(number);
        }
        let keeps_first = match op {
            BinaryOp::SMin => Some(IntPredicate::Sle),
            BinaryOp::SMax => Some(IntPredicate::Sge),
            BinaryOp::UMin => Some(IntPredicate::Ule),
            BinaryOp::UMax => Some(IntPredicate::Uge),
            _ => None,
        };
        match (op, y.map(|y| zero_extend(y, self.test.bits))) {
            (BinaryOp::Add | BinaryOp::Sub | BinaryOp::LShr, Some(0)) | (BinaryOp::Mul | BinaryOp::UDiv, Some(1)) => a,
            (BinaryOp::And, Some(0)) => b,
            (BinaryOp::UDiv, Some(divisor)) if divisor.is_power_of_two() => {
                self.with_constant(BinaryOp::LShr, a, divisor.ilog2().into())
            }
            _ if keeps_first.is_some_and(|predicate| self.proves(predicate, a, b)) => a,
            _ if keeps_first.is_some_and(|predicate| self.proves(predicate, b, a)) => b,
            _ => self.arithmetic.binary(op, a, b),
        }
    }

    fn with_constant(&mut self, op: BinaryOp, a: A::Value, number: i64) -> A::Value {
        let b = self.constant(number);
        self.binary(op, a, b)
    }

    fn proves(&mut self, predicate: IntPredicate, a: A::Value, b: A::Value) -> bool {
        match (self.arithmetic.as_constant(a), self.arithmetic.as_constant(b)) {
            (Some(a), Some(b)) => predicate.holds(a, b),
            _ => self.arithmetic.proves(predicate, a, b),
        }
    }

    fn require(&mut self, predicate: IntPredicate, a: A::Value, b: A::Value) -> Option<()> {
        if !self.proves(predicate, a, b) {
            if self.proves(predicate.negated(), a, b) {
                return None;
            }
            self.conditions.push(Condition { predicate, a, b });
        }
        Some(())
    }

    fn require_zero(&mut self, predicate: IntPredicate, a: A::Value) -> Option<()> {
        let zero = self.constant(0);
        self.require(predicate, a, zero)
    }

    fn distance(&mut self, up: bool, from: A::Value, to: A::Value) -> A::Value {
        if up { self.binary(BinaryOp::Sub, to, from) } else { self.binary(BinaryOp::Sub, from, to) }
    }

    fn while_equal(&mut self) -> Option<A::Value> {
        self.require_zero(IntPredicate::Ne, self.test.step)?;
        let difference = self.binary(BinaryOp::Sub, self.test.start, self.test.bound);
        let (differs, one) = (self.with_constant(BinaryOp::UMin, difference, 1), self.constant(1));
        Some(self.binary(BinaryOp::Sub, one, differs))
    }

    fn until_equal(&mut self) -> Option<A::Value> {
        let Test { start, step, bound, bits, promises, .. } = *self.test;
        self.require_zero(IntPredicate::Ne, step)?;
        let Some(number) = self.arithmetic.as_constant(step) else {
            let (distance, divisor) = (self.distance(true, start, bound), self.with_constant(BinaryOp::UMax, step, 1));
            let rest = self.binary(BinaryOp::URem, distance, divisor);
            self.require_zero(IntPredicate::Eq, rest)?;
            return Some(self.binary(BinaryOp::UDiv, distance, divisor));
        };
        let (up, size) = (number > 0, zero_extend(number.wrapping_abs(), bits));
        let twos = size.trailing_zeros();
        // Measuring from one step back keeps `4 * n / 4 - 1` from becoming the opaque `(4 * n - 4) / 4`.
        let before = (twos > 0).then(|| self.binary(BinaryOp::Sub, start, step));
        let before = before.filter(|&before| self.proves(IntPredicate::Ne, before, bound));
        let distance = self.distance(up, before.unwrap_or(start), bound);
        if !promises.finite {
            let rest = self.with_constant(BinaryOp::And, distance, ((1u64 << twos) - 1) as i64);
            self.require_zero(IntPredicate::Eq, rest)?;
        }
        let scaled = self.with_constant(BinaryOp::Mul, distance, modular_inverse(size >> twos) as i64);
        let steps = self.with_constant(BinaryOp::LShr, scaled, twos.into());
        Some(self.with_constant(BinaryOp::Sub, steps, before.is_some().into()))
    }

    fn until_past(&mut self) -> Option<A::Value> {
        use IntPredicate::*;
        let Test { start, step, mut bound, predicate, bits, promises } = *self.test;
        let (up, signed) = (matches!(predicate, Slt | Sle | Ult | Ule), predicate.is_signed());
        let inclusive = matches!(predicate, Sle | Sge | Ule | Uge);
        let (short_of, within, further) = match (signed, up) {
            (true, true) => (Slt, Sle, BinaryOp::SMax),
            (true, false) => (Sgt, Sge, BinaryOp::SMin),
            (false, true) => (Ult, Ule, BinaryOp::UMax),
            (false, false) => (Ugt, Uge, BinaryOp::UMin),
        };
        let (forward, backward) = if up { (BinaryOp::Add, BinaryOp::Sub) } else { (BinaryOp::Sub, BinaryOp::Add) };
        let lowest = if signed { i64::MIN >> (64 - bits) } else { 0 };
        let end = self.constant(if up { !lowest } else { lowest });
        let zero = self.constant(0);
        let size = self.distance(up, zero, step);

        let constant_step = self.arithmetic.as_constant(step);
        if constant_step.is_some_and(|step| step == 0 || (step > 0) != up) {
            return None;
        }
        // A step that divides 2^bits and wraps meets the same values for ever.
        let cycles = constant_step.is_some_and(|step| step.unsigned_abs().is_power_of_two());
        let no_wrap = promises.no_wrap || (promises.finite && cycles);
        let leads_on = if !signed || !no_wrap {
            Ne
        } else if up {
            Sgt
        } else {
            Slt
        };
        let mut moves_on = true;
        if no_wrap && promises.finite {
            moves_on = self.proves(leads_on, step, zero);
        } else {
            self.require(leads_on, step, zero)?;
        }
        if !no_wrap && (inclusive || constant_step.is_none_or(|step| step.unsigned_abs() != 1)) {
            let overshoot = self.with_constant(BinaryOp::Sub, size, (!inclusive).into());
            let last_bound = self.binary(backward, end, overshoot);
            self.require(within, bound, last_bound)?;
        }
        let divisor = self.with_constant(BinaryOp::UMax, size, 1);

        let before = self.binary(BinaryOp::Sub, start, step);
        let stepped = (promises.no_wrap && promises.stepped) || (moves_on && self.proves(short_of, before, start));
        if stepped {
            let is_entered = self.proves(predicate, before, bound);
            if is_entered || moves_on {
                let from = self.with_constant(forward, before, (!inclusive).into());
                let to = if is_entered { bound } else { self.binary(further, bound, from) };
                let distance = self.distance(up, from, to);
                return Some(self.binary(BinaryOp::UDiv, distance, divisor));
            }
        }
        if inclusive {
            if no_wrap && !(promises.finite && moves_on) {
                self.require(Ne, bound, end)?;
            }
            bound = self.with_constant(forward, bound, 1);
        }
        let to = self.binary(further, bound, start);
        let distance = self.distance(up, start, to);
        if self.arithmetic.as_constant(divisor).is_some_and(|divisor| zero_extend(divisor, bits) == 1) {
            return Some(distance);
        }
        // Rounds up without the overflow of `distance + size - 1`.
        let passes_first = self.with_constant(BinaryOp::UMin, distance, 1);
        let rest = self.binary(BinaryOp::Sub, distance, passes_first);
        let later = self.binary(BinaryOp::UDiv, rest, divisor);
        Some(self.binary(BinaryOp::Add, later, passes_first))
    }
}

#[cfg(test)]
mod tests;
