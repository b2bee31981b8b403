//! Affine expressions with checked arithmetic.

use smallvec::SmallVec;

use super::{Undecided, gcd, multiply_add};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Variable {
    /// A symbolic constant.
    Parameter(u32),
    /// A dimension of a set, or of a relation's domain.
    Input(u32),
    /// A dimension of a relation's range.
    Output(u32),
    /// Existentially quantified within its conjunction.
    Local(u32),
}

impl Variable {
    pub fn as_parameter(self) -> Option<u32> {
        if let Self::Parameter(at) = self { Some(at) } else { None }
    }
}

/// A constant plus a sum of multiples of variables.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Affine {
    /// Sorted by variable, with no zero coefficient.
    terms: SmallVec<[(Variable, i64); 4]>,
    constant: i64,
}

impl From<Variable> for Affine {
    fn from(variable: Variable) -> Self {
        Self::term(variable, 1)
    }
}

impl Affine {
    pub fn constant(constant: i64) -> Self {
        Self { terms: SmallVec::new(), constant }
    }

    pub fn term(variable: Variable, coefficient: i64) -> Self {
        let mut term = Self::default();
        if coefficient != 0 {
            term.terms.push((variable, coefficient));
        }
        term
    }

    /// `a - b`, for two different variables.
    pub fn difference(a: Variable, b: Variable) -> Self {
        let terms = SmallVec::from_slice(&if a < b { [(a, 1), (b, -1)] } else { [(b, -1), (a, 1)] });
        Self { terms, constant: 0 }
    }

    pub fn terms(&self) -> &[(Variable, i64)] {
        &self.terms
    }

    pub fn constant_term(&self) -> i64 {
        self.constant
    }

    pub fn as_constant(&self) -> Option<i64> {
        self.terms.is_empty().then_some(self.constant)
    }

    pub fn coefficient(&self, variable: Variable) -> i64 {
        self.terms.iter().find(|term| term.0 == variable).map_or(0, |term| term.1)
    }

    pub fn variables(&self) -> impl Iterator<Item = Variable> + '_ {
        self.terms.iter().map(|term| term.0)
    }

    /// The greatest common divisor of the variables' coefficients; zero for a constant.
    pub fn content(&self) -> u64 {
        self.terms.iter().fold(0, |divisor, term| gcd(divisor, term.1.unsigned_abs()))
    }

    /// `self + factor * other`.
    pub fn plus_scaled(&self, other: &Self, factor: i64) -> Result<Self, Undecided> {
        let mut sum = self.clone();
        sum.constant = multiply_add(sum.constant, other.constant, factor)?;
        for &(variable, coefficient) in &other.terms {
            match sum.terms.binary_search_by_key(&variable, |term| term.0) {
                Ok(at) => sum.terms[at].1 = multiply_add(sum.terms[at].1, coefficient, factor)?,
                Err(at) => sum.terms.insert(at, (variable, multiply_add(0, coefficient, factor)?)),
            }
        }
        sum.terms.retain(|term| term.1 != 0);
        Ok(sum)
    }

    pub fn plus(&self, other: &Self) -> Result<Self, Undecided> {
        self.plus_scaled(other, 1)
    }

    pub fn minus(&self, other: &Self) -> Result<Self, Undecided> {
        self.plus_scaled(other, -1)
    }

    pub fn offset(&self, by: i64) -> Result<Self, Undecided> {
        self.plus(&Self::constant(by))
    }

    pub fn scaled(&self, factor: i64) -> Result<Self, Undecided> {
        Self::default().plus_scaled(self, factor)
    }

    /// Divides by a positive divisor of every coefficient, rounding the constant down.
    pub fn divided(&self, divisor: i64) -> Self {
        let terms = self.terms.iter().map(|&(variable, coefficient)| (variable, coefficient / divisor)).collect();
        Self { terms, constant: self.constant.div_euclid(divisor) }
    }

    /// Replaces each variable for which `value` has an expression.
    pub fn substituted(&self, value: &impl Fn(Variable) -> Option<Self>) -> Result<Self, Undecided> {
        self.terms.iter().try_fold(Self::constant(self.constant), |sum, &(variable, coefficient)| {
            sum.plus_scaled(&value(variable).unwrap_or_else(|| variable.into()), coefficient)
        })
    }

    /// Renames the variables, one to one.
    pub fn renamed(&self, name: &impl Fn(Variable) -> Variable) -> Self {
        let mut renamed = self.clone();
        renamed.terms.iter_mut().for_each(|term| term.0 = name(term.0));
        renamed.terms.sort_unstable();
        renamed
    }
}
