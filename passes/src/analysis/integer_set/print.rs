//! Sets and relations in the notation of isl.

use std::fmt::Write;

use super::{Affine, Conjunction, Constraint, Set, Variable};

/// A named list of dimensions, such as `S0[i0, i1]`.
#[derive(Clone, Copy, Debug)]
pub struct Tuple<'a> {
    pub name: &'a str,
    pub dimensions: usize,
}

/// The names of a set's variables. They must be isl identifiers other than `i`, `o` or `e` with a number.
#[derive(Clone, Copy, Debug)]
pub struct Space<'a> {
    pub parameters: &'a [String],
    /// Absent in a set of parameter values.
    pub input: Option<Tuple<'a>>,
    /// Present in a relation.
    pub output: Option<Tuple<'a>>,
}

impl Space<'_> {
    /// For example `[n] -> { S0[i0] -> a[i0 + 1] : 0 <= i0 and i0 < n }`.
    pub fn print(&self, set: &Set) -> String {
        let mut text = String::new();
        if !self.parameters.is_empty() {
            text = format!("[{}] -> ", self.parameters.join(", "));
        }
        let never = [Conjunction::from_iter([Constraint::non_negative(Affine::constant(-1))])];
        let pieces = if set.pieces().is_empty() { &never } else { set.pieces() };
        let mut groups: Vec<(String, Vec<String>)> = Vec::new();
        for (tuples, condition) in pieces.iter().map(|piece| self.piece(piece)) {
            match groups.iter_mut().find(|group| group.0 == tuples) {
                Some(group) => group.1.push(condition),
                None => groups.push((tuples, vec![condition])),
            }
        }
        let groups = groups.iter().map(|(tuples, conditions)| match conditions.as_slice() {
            all if all.iter().any(String::is_empty) && self.input.is_some() => tuples.clone(),
            all if all.iter().any(String::is_empty) => ":".to_owned(),
            [only] => format!("{tuples} : {only}").trim_start().to_owned(),
            all => format!("{tuples} : ({})", all.join(") or (")).trim_start().to_owned(),
        });
        text + "{ " + &groups.collect::<Vec<_>>().join("; ") + " }"
    }

    pub fn expression(&self, expression: &Affine) -> String {
        self.sum(expression.terms().iter().copied(), expression.constant_term())
    }

    /// The tuples, with the outputs that an equality defines written in place, and the remaining condition.
    fn piece(&self, piece: &Conjunction) -> (String, String) {
        let mut locals: Vec<_> = piece.variables().filter(|variable| matches!(variable, Variable::Local(_))).collect();
        locals.sort_unstable();
        locals.dedup();
        let from_zero = |variable| locals.binary_search(&variable).map_or(variable, |at| Variable::Local(at as u32));
        let mut rest = piece.renamed(&from_zero);
        let mut tuples = String::new();
        if let Some(input) = self.input {
            let names: Vec<_> = (0..input.dimensions as u32).map(|at| self.name(Variable::Input(at))).collect();
            tuples = format!("{}[{}]", input.name, names.join(", "));
        }
        if let Some(output) = self.output {
            let entries = (0..output.dimensions as u32).map(Variable::Output).map(|variable| {
                let Some((value, without)) = solve_for(&rest, variable) else { return self.name(variable) };
                rest = without;
                self.expression(&value)
            });
            let _ = write!(tuples, " -> {}[{}]", output.name, entries.collect::<Vec<_>>().join(", "));
        }
        let mut constraints: Vec<_> = rest.constraints().iter().collect();
        constraints.sort_by_key(|known| known.expression().terms().last().map(|term| (term.0, term.1 < 0)));
        let condition = constraints.iter().map(|known| self.constraint(known)).collect::<Vec<_>>().join(" and ");
        if locals.is_empty() {
            return (tuples, condition);
        }
        let locals: Vec<_> = locals.iter().map(|&local| self.name(from_zero(local))).collect();
        (tuples, format!("exists ({} : {condition})", locals.join(", ")))
    }

    /// Puts the last variable alone on the left.
    fn constraint(&self, constraint: &Constraint) -> String {
        let constant = constraint.expression().constant_term();
        let Some((&(subject, weight), others)) = constraint.expression().terms().split_last() else {
            return "false".to_owned();
        };
        let sign = -weight.signum();
        let (relation, constant) = match (constraint.is_equality(), weight > 0, constant == -1 && !others.is_empty()) {
            (true, _, _) => ("=", constant),
            (_, true, true) => (">", 0),
            (_, true, false) => (">=", constant),
            (_, false, true) => ("<", 0),
            (_, false, false) => ("<=", constant),
        };
        let right = self.sum(others.iter().map(|term| (term.0, term.1 * sign)), constant * sign);
        format!("{} {relation} {right}", self.sum([(subject, weight.abs())].into_iter(), 0))
    }

    fn sum(&self, terms: impl Iterator<Item = (Variable, i64)>, constant: i64) -> String {
        let mut text = String::new();
        let terms = terms.map(|(variable, coefficient)| match coefficient.unsigned_abs() {
            1 => (coefficient < 0, self.name(variable)),
            size => (coefficient < 0, format!("{size}*{}", self.name(variable))),
        });
        for (negative, term) in
            terms.chain((constant != 0).then(|| (constant < 0, constant.unsigned_abs().to_string())))
        {
            text += match (text.is_empty(), negative) {
                (true, false) => "",
                (true, true) => "-",
                (false, false) => " + ",
                (false, true) => " - ",
            };
            text += &term;
        }
        if text.is_empty() { "0".to_owned() } else { text }
    }

    fn name(&self, variable: Variable) -> String {
        match variable {
            Variable::Parameter(at) => self.parameters[at as usize].clone(),
            Variable::Input(at) => format!("i{at}"),
            Variable::Output(at) => format!("o{at}"),
            Variable::Local(at) => format!("e{at}"),
        }
    }
}

/// The value that an equality gives `output` in parameters and inputs, and the piece with that value put in.
fn solve_for(piece: &Conjunction, output: Variable) -> Option<(Affine, Conjunction)> {
    let is_known = |variable| variable == output || matches!(variable, Variable::Parameter(_) | Variable::Input(_));
    let definition = piece
        .constraints()
        .iter()
        .filter(|known| known.is_equality())
        .map(Constraint::expression)
        .find(|expression| expression.coefficient(output).abs() == 1 && expression.variables().all(is_known))?;
    let value = Affine::from(output).plus_scaled(definition, -definition.coefficient(output)).ok()?;
    let without = piece.substituted(&|variable| (variable == output).then(|| value.clone())).ok()?;
    Some((value, without))
}
