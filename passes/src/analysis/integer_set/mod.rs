//! Small exact sets of integer points.
//!
//! A [`Set`] is a union of [`Conjunction`]s of affine constraints. A relation is a set that also names
//! [`Variable::Output`]s. Questions are answered exactly or not at all: all arithmetic is checked, every search draws
//! on a [`Budget`], and either running out gives [`Undecided`].
//!
//! ```
//! use hexweave_passes::analysis::integer_set::{Affine, Budget, Conjunction, Constraint, Variable};
//!
//! // No integer lies between 1/3 and 2/3.
//! let tripled = Affine::term(Variable::Input(0), 3);
//! let between = Conjunction::from_iter([
//!     Constraint::at_least(&tripled, &Affine::constant(1))?,
//!     Constraint::at_least(&Affine::constant(2), &tripled)?,
//! ]);
//! assert!(between.is_empty(&mut Budget::new(1000))?);
//! # Ok::<(), hexweave_passes::analysis::integer_set::Undecided>(())
//! ```

mod affine;
mod omega;
mod polynomial;
mod print;
mod set;
#[cfg(test)]
mod tests;

pub use affine::{Affine, Variable};
pub use polynomial::{Monomial, Polynomial};
pub use print::{Space, Tuple};
pub use set::{Conjunction, Constraint, Set};

/// A question was left open, because a number overflowed or the budget ran out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Undecided;

/// The work that is left for solving, counted in constraints visited.
#[derive(Clone, Debug)]
pub struct Budget(usize);

impl Budget {
    pub fn new(steps: usize) -> Self {
        Self(steps)
    }

    pub fn left(&self) -> usize {
        self.0
    }

    pub fn spend(&mut self, steps: usize) -> Result<(), Undecided> {
        let enough = self.0 >= steps;
        self.0 = self.0.saturating_sub(steps);
        if enough { Ok(()) } else { Err(Undecided) }
    }
}

/// The greatest common divisor; zero only if both are zero.
pub fn gcd(mut a: u64, mut b: u64) -> u64 {
    while b != 0 {
        (a, b) = (b, a % b);
    }
    a
}

/// `sum + a * b`. It is never `i64::MIN`, so every coefficient can be negated.
fn multiply_add(sum: i64, a: i64, b: i64) -> Result<i64, Undecided> {
    a.checked_mul(b).and_then(|product| product.checked_add(sum)).filter(|&value| value != i64::MIN).ok_or(Undecided)
}
