//! Constraints, their conjunctions, and unions of those.

use super::{Affine, Budget, Undecided, Variable, omega};

/// A set with more pieces than this is not built.
const MOST_PIECES: usize = 32;

/// `expression = 0` or `expression >= 0`, with coefficients that have no common factor.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Constraint {
    expression: Affine,
    is_equality: bool,
}

impl Constraint {
    pub fn non_negative(expression: Affine) -> Self {
        let expression = match i64::try_from(expression.content()) {
            Ok(divisor @ 2..) => expression.divided(divisor),
            _ => expression,
        };
        Self { expression, is_equality: false }
    }

    pub fn zero(expression: Affine) -> Self {
        match i64::try_from(expression.content()) {
            Ok(divisor @ 2..) if expression.constant_term() % divisor != 0 => Self::non_negative(Affine::constant(-1)),
            Ok(divisor @ 2..) => Self { expression: expression.divided(divisor), is_equality: true },
            _ => Self { expression, is_equality: true },
        }
    }

    pub fn at_least(left: &Affine, right: &Affine) -> Result<Self, Undecided> {
        Ok(Self::non_negative(left.minus(right)?))
    }

    pub fn greater(left: &Affine, right: &Affine) -> Result<Self, Undecided> {
        Ok(Self::non_negative(left.minus(right)?.offset(-1)?))
    }

    pub fn equal(left: &Affine, right: &Affine) -> Result<Self, Undecided> {
        Ok(Self::zero(left.minus(right)?))
    }

    pub fn expression(&self) -> &Affine {
        &self.expression
    }

    pub fn is_equality(&self) -> bool {
        self.is_equality
    }

    /// Disjoint constraints of which one holds exactly where this one fails.
    pub fn negations(&self) -> Result<impl Iterator<Item = Self> + use<>, Undecided> {
        let zero = Affine::default();
        let above = self.is_equality.then(|| Self::greater(&self.expression, &zero)).transpose()?;
        Ok(std::iter::once(Self::greater(&zero, &self.expression)?).chain(above))
    }

    fn with_expression(&self, expression: Affine) -> Self {
        if self.is_equality { Self::zero(expression) } else { Self::non_negative(expression) }
    }

    fn constant_truth(&self) -> Option<bool> {
        self.expression.as_constant().map(|value| value == 0 || value > 0 && !self.is_equality)
    }

    fn has_local(&self) -> bool {
        self.expression.variables().any(|variable| matches!(variable, Variable::Local(_)))
    }
}

/// The points that meet every constraint, for some values of the locals.
///
/// Combining two conjunctions identifies their locals of equal number.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Conjunction {
    constraints: Vec<Constraint>,
}

impl FromIterator<Constraint> for Conjunction {
    fn from_iter<I: IntoIterator<Item = Constraint>>(constraints: I) -> Self {
        let mut conjunction = Self::default();
        constraints.into_iter().for_each(|constraint| conjunction.add(constraint));
        conjunction
    }
}

impl Conjunction {
    pub fn constraints(&self) -> &[Constraint] {
        &self.constraints
    }

    pub fn add(&mut self, constraint: Constraint) {
        if constraint.constant_truth() == Some(true) {
            return;
        }
        for known in &mut self.constraints {
            if *known == constraint {
                return;
            }
            if !known.is_equality
                && !constraint.is_equality
                && known.expression.terms() == constraint.expression.terms()
            {
                if constraint.expression.constant_term() < known.expression.constant_term() {
                    *known = constraint;
                }
                return;
            }
        }
        let is_opposite = |known: &Constraint| {
            let (a, b) = (&known.expression, &constraint.expression);
            !known.is_equality
                && !constraint.is_equality
                && a.constant_term().checked_neg() == Some(b.constant_term())
                && a.terms().iter().map(|term| (term.0, -term.1)).eq(b.terms().iter().copied())
        };
        match self.constraints.iter().position(is_opposite) {
            Some(at) => self.constraints[at].is_equality = true,
            None => self.constraints.push(constraint),
        }
    }

    pub fn with(&self, constraint: Constraint) -> Self {
        let mut both = self.clone();
        both.add(constraint);
        both
    }

    pub fn and(&self, other: &Self) -> Self {
        let mut both = self.clone();
        other.constraints.iter().for_each(|constraint| both.add(constraint.clone()));
        both
    }

    pub fn variables(&self) -> impl Iterator<Item = Variable> + '_ {
        self.constraints.iter().flat_map(|constraint| constraint.expression.variables())
    }

    pub fn renamed(&self, name: &impl Fn(Variable) -> Variable) -> Self {
        let rename = |old: &Constraint| Constraint { expression: old.expression.renamed(name), ..*old };
        Self { constraints: self.constraints.iter().map(rename).collect() }
    }

    pub fn substituted(&self, value: &impl Fn(Variable) -> Option<Affine>) -> Result<Self, Undecided> {
        self.constraints.iter().map(|old| Ok(old.with_expression(old.expression.substituted(value)?))).collect()
    }

    /// Whether no integer values of the variables, parameters included, meet the constraints.
    pub fn is_empty(&self, budget: &mut Budget) -> Result<bool, Undecided> {
        Ok(!omega::has_solution(self.constraints.iter(), budget)?)
    }

    /// Whether some point also meets `extra`.
    pub fn allows(&self, extra: &Constraint, budget: &mut Budget) -> Result<bool, Undecided> {
        omega::has_solution(self.constraints.iter().chain([extra]), budget)
    }

    pub fn implies(&self, constraint: &Constraint, budget: &mut Budget) -> Result<bool, Undecided> {
        if constraint.constant_truth() == Some(true) || self.constraints.contains(constraint) {
            return Ok(true);
        }
        for negation in constraint.negations()? {
            if self.allows(&negation, budget)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The least positive value of `expression`, if it takes one.
    pub fn least_positive(&self, expression: &Affine, budget: &mut Budget) -> Result<Option<i64>, Undecided> {
        let positive = self.with(Constraint::greater(expression, &Affine::default())?);
        if positive.is_empty(budget)? {
            return Ok(None);
        }
        let mut reaches = |limit| positive.allows(&Constraint::at_least(&Affine::constant(limit), expression)?, budget);
        let (mut too_low, mut enough) = (0, 1i64);
        while !reaches(enough)? {
            too_low = enough;
            enough = enough.checked_mul(2).ok_or(Undecided)?;
        }
        while enough - too_low > 1 {
            let middle = too_low + (enough - too_low) / 2;
            if reaches(middle)? { enough = middle } else { too_low = middle }
        }
        Ok(Some(enough))
    }

    /// The same points within `context`, without the constraints that it and the others imply.
    pub fn without_redundancy(&self, context: &Self, budget: &mut Budget) -> Self {
        let mut kept = self.clone();
        for at in (0..kept.constraints.len()).rev() {
            let constraint = kept.constraints.remove(at);
            if kept.and(context).implies(&constraint, budget) != Ok(true) {
                kept.constraints.insert(at, constraint);
            }
        }
        kept
    }

    /// Removes the locals that can go without changing the set: those that an equality defines, and those of which
    /// every lower or every upper bound has coefficient one.
    pub fn without_easy_locals(&self) -> Result<Self, Undecided> {
        let mut locals: Vec<_> = self.variables().filter(|variable| matches!(variable, Variable::Local(_))).collect();
        locals.sort_unstable();
        locals.dedup();
        let mut result = self.clone();
        for local in locals.into_iter().rev() {
            if let Some(projection) = result.projected_exactly(local)? {
                result = projection;
            }
        }
        Ok(result)
    }

    fn projected_exactly(&self, variable: Variable) -> Result<Option<Self>, Undecided> {
        let weight = |constraint: &Constraint| constraint.expression.coefficient(variable);
        let (using, others): (Vec<_>, Vec<_>) = self.constraints.iter().partition(|known| weight(known) != 0);
        if let Some(definition) = using.iter().find(|known| known.is_equality && weight(known).abs() == 1) {
            let value = Affine::from(variable).plus_scaled(&definition.expression, -weight(definition))?;
            return self.substituted(&|other| (other == variable).then(|| value.clone())).map(Some);
        }
        let (lower, upper): (Vec<&Constraint>, Vec<_>) = using.iter().partition(|known| weight(known) > 0);
        let all_unit = |bounds: &[&Constraint]| bounds.iter().all(|bound| weight(bound).abs() == 1);
        if using.iter().any(|known| known.is_equality) || lower.len() * upper.len() > MOST_PIECES {
            return Ok(None);
        }
        let exact = all_unit(&lower) || all_unit(&upper);
        let mut result: Self = others.into_iter().cloned().collect();
        for low in &lower {
            for high in &upper {
                let (a, b) = (weight(low), -weight(high));
                let shadow = low.expression.scaled(b)?.plus_scaled(&high.expression, a)?;
                // Bounds this far apart always hold an integer, as those that define a rounded quotient do.
                let room = super::multiply_add(0, a - 1, b - 1)?;
                if !exact && shadow.as_constant().is_none_or(|gap| gap < room) {
                    return Ok(None);
                }
                result.add(Constraint::non_negative(shadow));
            }
        }
        Ok(Some(result))
    }

    fn has_local(&self) -> bool {
        self.constraints.iter().any(Constraint::has_local)
    }

    /// One conjunction for the union of the two, if their shared constraints describe it.
    fn joined(&self, other: &Self, budget: &mut Budget) -> Result<Option<Self>, Undecided> {
        let mut hull = Self::default();
        let mut dropped = [Vec::new(), Vec::new()];
        for (side, (piece, rest)) in [(self, other), (other, self)].into_iter().enumerate() {
            for constraint in &piece.constraints {
                let expression = &constraint.expression;
                let opposite = constraint.is_equality.then(|| expression.scaled(-1)).transpose()?;
                for half in std::iter::once(expression.clone()).chain(opposite).map(Constraint::non_negative) {
                    if rest.implies(&half, budget)? { hull.add(half) } else { dropped[side].push(half) }
                }
            }
        }
        for first in &dropped[0] {
            for second in &dropped[1] {
                let outside = hull.and(&first.negations()?.chain(second.negations()?).collect());
                if !outside.is_empty(budget)? {
                    return Ok(None);
                }
            }
        }
        Ok(Some(hull))
    }
}

/// A union of conjunctions.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Set {
    pieces: Vec<Conjunction>,
}

impl From<Conjunction> for Set {
    fn from(piece: Conjunction) -> Self {
        Self::from_iter([piece])
    }
}

impl From<Constraint> for Set {
    fn from(constraint: Constraint) -> Self {
        Conjunction::from_iter([constraint]).into()
    }
}

impl FromIterator<Conjunction> for Set {
    fn from_iter<I: IntoIterator<Item = Conjunction>>(pieces: I) -> Self {
        let possible =
            |piece: &Conjunction| piece.constraints.iter().all(|known| known.constant_truth() != Some(false));
        Self { pieces: pieces.into_iter().filter(possible).collect() }
    }
}

impl Set {
    pub fn empty() -> Self {
        Self { pieces: Vec::new() }
    }

    pub fn universe() -> Self {
        Conjunction::default().into()
    }

    pub fn pieces(&self) -> &[Conjunction] {
        &self.pieces
    }

    pub fn is_plainly_universe(&self) -> bool {
        self.pieces.iter().any(|piece| piece.constraints.is_empty())
    }

    pub fn variables(&self) -> impl Iterator<Item = Variable> + '_ {
        self.pieces.iter().flat_map(Conjunction::variables)
    }

    pub fn union(&self, other: &Self) -> Self {
        let new = other.pieces.iter().filter(|piece| !self.pieces.contains(piece));
        self.pieces.iter().chain(new).cloned().collect()
    }

    pub fn intersection(&self, other: &Self) -> Result<Self, Undecided> {
        if self.pieces.len() * other.pieces.len() > MOST_PIECES * MOST_PIECES {
            return Err(Undecided);
        }
        Ok(self.pieces.iter().flat_map(|piece| other.pieces.iter().map(|rest| piece.and(rest))).collect())
    }

    pub fn with(&self, constraint: &Constraint) -> Self {
        self.pieces.iter().map(|piece| piece.with(constraint.clone())).collect()
    }

    /// The points that are not in `other`, which must have no locals.
    pub fn difference(&self, other: &Self, budget: &mut Budget) -> Result<Self, Undecided> {
        let mut rest = self.clone();
        for removed in &other.pieces {
            if removed.has_local() || rest.pieces.len() > MOST_PIECES {
                return Err(Undecided);
            }
            let mut pieces = Vec::new();
            for mut inside in rest.pieces {
                for constraint in &removed.constraints {
                    for negation in constraint.negations()? {
                        if inside.allows(&negation, budget)? {
                            pieces.push(inside.with(negation));
                        }
                    }
                    inside.add(constraint.clone());
                }
            }
            rest = Self { pieces };
        }
        Ok(rest)
    }

    pub fn renamed(&self, name: &impl Fn(Variable) -> Variable) -> Self {
        self.pieces.iter().map(|piece| piece.renamed(name)).collect()
    }

    pub fn substituted(&self, value: &impl Fn(Variable) -> Option<Affine>) -> Result<Self, Undecided> {
        self.pieces.iter().map(|piece| piece.substituted(value)).collect()
    }

    pub fn is_empty(&self, budget: &mut Budget) -> Result<bool, Undecided> {
        self.pieces.iter().try_fold(true, |empty, piece| Ok(empty && piece.is_empty(budget)?))
    }

    pub fn implies(&self, constraint: &Constraint, budget: &mut Budget) -> Result<bool, Undecided> {
        self.pieces.iter().try_fold(true, |holds, piece| Ok(holds && piece.implies(constraint, budget)?))
    }

    pub fn without_easy_locals(&self) -> Self {
        self.pieces.iter().map(|piece| piece.without_easy_locals().unwrap_or_else(|_| piece.clone())).collect()
    }

    /// Projects out the inputs from number `first` on.
    pub fn without_inputs_from(&self, first: u32) -> Self {
        self.projected(|variable| matches!(variable, Variable::Input(at) if at >= first))
    }

    /// The parameters for which the set has a point.
    pub fn parameter_values(&self) -> Self {
        self.projected(|variable| !matches!(variable, Variable::Parameter(_)))
    }

    /// The locals are numbered anew, so they are shared with no other set.
    fn projected(&self, is_hidden: impl Fn(Variable) -> bool) -> Self {
        let is_hidden = |variable: &Variable| matches!(variable, Variable::Local(_)) || is_hidden(*variable);
        let mut hidden: Vec<_> = self.variables().filter(is_hidden).collect();
        hidden.sort_unstable();
        hidden.dedup();
        let name = |variable| hidden.binary_search(&variable).map_or(variable, |at| Variable::Local(at as u32));
        self.renamed(&name).without_easy_locals()
    }

    /// The same points, without the pieces that are known to be empty.
    pub fn without_empty_pieces(mut self, budget: &mut Budget) -> Self {
        self.pieces.retain(|piece| piece.is_empty(budget) != Ok(true));
        self
    }

    /// The same points in fewer pieces, locals and constraints. It fails only if too many pieces remain.
    pub fn simplified(&self, budget: &mut Budget) -> Result<Self, Undecided> {
        let mut pieces: Vec<Conjunction> = Vec::new();
        for piece in &self.pieces {
            if piece.is_empty(budget) == Ok(true) {
                continue;
            }
            let mut piece = piece.without_easy_locals().unwrap_or_else(|_| piece.clone());
            // Joining treats the locals as dimensions, which is sound because projection distributes over union.
            while let Some((at, both)) =
                pieces.iter().enumerate().find_map(|(at, known)| Some((at, known.joined(&piece, budget).ok()??)))
            {
                pieces.remove(at);
                piece = both.without_easy_locals().unwrap_or(both);
            }
            pieces.push(piece.without_redundancy(&Conjunction::default(), budget));
            if pieces.len() > MOST_PIECES {
                return Err(Undecided);
            }
        }
        Ok(Self { pieces })
    }
}
