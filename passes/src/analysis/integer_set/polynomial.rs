//! Polynomials with checked arithmetic: addresses before their arrays have dimensions.

use smallvec::SmallVec;

use super::{Affine, Undecided, Variable, gcd, multiply_add};

const MOST_TERMS: usize = 64;

/// A sorted product of variables.
pub type Monomial = SmallVec<[Variable; 2]>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Polynomial {
    /// Sorted by degree and then by monomial, with no zero coefficient.
    terms: Vec<(Monomial, i64)>,
}

impl From<Variable> for Polynomial {
    fn from(variable: Variable) -> Self {
        Self::term(Monomial::from_slice(&[variable]), 1)
    }
}

impl From<&Affine> for Polynomial {
    fn from(affine: &Affine) -> Self {
        let mut sum = Self::constant(affine.constant_term());
        sum.terms.extend(affine.terms().iter().map(|&(variable, by)| (Monomial::from_slice(&[variable]), by)));
        sum
    }
}

impl Polynomial {
    pub fn constant(number: i64) -> Self {
        Self::term(Monomial::new(), number)
    }

    fn term(monomial: Monomial, coefficient: i64) -> Self {
        Self { terms: if coefficient == 0 { Vec::new() } else { vec![(monomial, coefficient)] } }
    }

    pub fn terms(&self) -> &[(Monomial, i64)] {
        &self.terms
    }

    pub fn is_zero(&self) -> bool {
        self.terms.is_empty()
    }

    pub fn degree(&self) -> usize {
        self.terms.last().map_or(0, |term| term.0.len())
    }

    pub fn constant_term(&self) -> i64 {
        self.terms.first().filter(|term| term.0.is_empty()).map_or(0, |term| term.1)
    }

    pub fn as_constant(&self) -> Option<i64> {
        (self.degree() == 0).then(|| self.constant_term())
    }

    pub fn variables(&self) -> impl Iterator<Item = Variable> + '_ {
        self.terms.iter().flat_map(|term| term.0.iter().copied())
    }

    /// The greatest common divisor of the coefficients, the constant included.
    pub fn content(&self) -> i64 {
        self.terms.iter().fold(0, |divisor, term| gcd(divisor, term.1.unsigned_abs())) as i64
    }

    /// The terms for whose monomials `keep` holds.
    pub fn filtered(&self, keep: impl Fn(&Monomial) -> bool) -> Self {
        Self { terms: self.terms.iter().filter(|term| keep(&term.0)).cloned().collect() }
    }

    fn add_term(&mut self, monomial: &Monomial, a: i64, b: i64) -> Result<(), Undecided> {
        match self.terms.binary_search_by(|term| (term.0.len(), &term.0).cmp(&(monomial.len(), monomial))) {
            Ok(at) => match multiply_add(self.terms[at].1, a, b)? {
                0 => drop(self.terms.remove(at)),
                sum => self.terms[at].1 = sum,
            },
            Err(_) if a == 0 || b == 0 => {}
            Err(_) if self.terms.len() == MOST_TERMS => return Err(Undecided),
            Err(at) => self.terms.insert(at, (monomial.clone(), multiply_add(0, a, b)?)),
        }
        Ok(())
    }

    /// `self + factor * other`.
    pub fn plus_scaled(&self, other: &Self, factor: i64) -> Result<Self, Undecided> {
        let mut sum = self.clone();
        other.terms.iter().try_for_each(|term| sum.add_term(&term.0, term.1, factor))?;
        Ok(sum)
    }

    pub fn plus(&self, other: &Self) -> Result<Self, Undecided> {
        self.plus_scaled(other, 1)
    }

    pub fn minus(&self, other: &Self) -> Result<Self, Undecided> {
        self.plus_scaled(other, -1)
    }

    pub fn offset(&self, by: i64) -> Result<Self, Undecided> {
        let mut sum = self.clone();
        sum.add_term(&Monomial::new(), by, 1)?;
        Ok(sum)
    }

    pub fn scaled(&self, factor: i64) -> Result<Self, Undecided> {
        Self::default().plus_scaled(self, factor)
    }

    pub fn times(&self, other: &Self) -> Result<Self, Undecided> {
        let mut product = Self::default();
        for (left, a) in &self.terms {
            for (right, b) in &other.terms {
                let mut monomial: Monomial = left.iter().chain(right).copied().collect();
                if monomial.len() > MOST_TERMS {
                    return Err(Undecided);
                }
                monomial.sort_unstable();
                product.add_term(&monomial, *a, *b)?;
            }
        }
        Ok(product)
    }

    /// A quotient and a remainder, in which no term is a multiple of the divisor's leading term.
    pub fn divided(&self, divisor: &Self) -> Result<(Self, Self), Undecided> {
        let (leading, weight) = divisor.terms.last().ok_or(Undecided)?;
        let (mut quotient, mut rest) = (Self::default(), self.clone());
        let divide = |(monomial, coefficient): &(Monomial, i64)| {
            let mut left = monomial.clone();
            for variable in leading {
                left.remove(left.iter().position(|each| each == variable)?);
            }
            (coefficient % weight == 0).then(|| Self::term(left, coefficient / weight))
        };
        while let Some(part) = rest.terms.iter().rev().find_map(divide) {
            rest = rest.minus(&part.times(divisor)?)?;
            quotient = quotient.plus(&part)?;
        }
        Ok((quotient, rest))
    }

    /// What multiplies a variable, and the rest.
    pub fn split(&self, variable: Variable) -> Result<(Self, Self), Undecided> {
        self.divided(&variable.into())
    }

    /// The same value as an affine expression, given a variable for each product.
    pub fn linearised(&self, mut name: impl FnMut(&Monomial) -> Option<Variable>) -> Result<Affine, Undecided> {
        self.terms.iter().try_fold(Affine::default(), |sum, (monomial, coefficient)| match monomial.as_slice() {
            [] => sum.offset(*coefficient),
            [variable] => sum.plus_scaled(&(*variable).into(), *coefficient),
            _ => sum.plus_scaled(&name(monomial).ok_or(Undecided)?.into(), *coefficient),
        })
    }
}
