//! Pugh's Omega test: whether affine constraints have an integer solution.
//!
//! Each round runs the GCD test on every row and the bounds test on every pair of opposite rows, which settles most
//! systems. Then it removes an equality by substitution, or a variable by Fourier-Motzkin elimination. Only where that
//! elimination is inexact does it search the real shadow, the dark shadow and the splinters between them.

use smallvec::SmallVec;

use super::{Budget, Constraint, Undecided, Variable, gcd, multiply_add};

/// This also bounds the depth of recursion, because every level removes a variable.
const MOST_VARIABLES: usize = 64;

pub(super) fn has_solution<'a>(
    constraints: impl Iterator<Item = &'a Constraint> + Clone,
    budget: &mut Budget,
) -> Result<bool, Undecided> {
    let mut columns = SmallVec::<[Variable; 16]>::new();
    let mut count = 0;
    for constraint in constraints.clone() {
        count += 1;
        for variable in constraint.expression().variables() {
            if !columns.contains(&variable) {
                columns.push(variable);
            }
        }
        if columns.len() > MOST_VARIABLES {
            return Err(Undecided);
        }
    }
    let width = columns.len() + 1;
    let mut system = System { width, equalities: Vec::new(), inequalities: Vec::with_capacity(2 * count * width) };
    for constraint in constraints {
        let rows = if constraint.is_equality() { &mut system.equalities } else { &mut system.inequalities };
        rows.push(constraint.expression().constant_term());
        rows.extend(columns.iter().map(|&variable| constraint.expression().coefficient(variable)));
    }
    if system.equalities.contains(&i64::MIN) || system.inequalities.contains(&i64::MIN) {
        return Err(Undecided);
    }
    system.solve(budget)
}

/// Rows of `width` numbers: the constant, then a coefficient for each variable.
#[derive(Clone)]
struct System {
    width: usize,
    equalities: Vec<i64>,
    inequalities: Vec<i64>,
}

fn content(row: &[i64]) -> i64 {
    let mut divisor = 0;
    for coefficient in row[1..].iter().map(|coefficient| coefficient.unsigned_abs()) {
        if coefficient == 1 {
            return 1;
        } else if coefficient != 0 {
            divisor = gcd(coefficient, divisor);
        }
    }
    divisor as i64
}

impl System {
    fn rows(&self) -> impl Iterator<Item = &[i64]> {
        self.inequalities.chunks_exact(self.width)
    }

    fn solve(mut self, budget: &mut Budget) -> Result<bool, Undecided> {
        loop {
            budget.spend(1 + (self.equalities.len() + self.inequalities.len()) / self.width)?;
            if !self.equalities.is_empty() {
                if !self.reduce_last_equality()? {
                    return Ok(false);
                }
                continue;
            }
            if !self.tighten(budget)? {
                return Ok(false);
            }
            if !self.equalities.is_empty() {
                continue;
            }
            match self.cheapest_column() {
                None => return Ok(true),
                Some((column, true)) => self.eliminate(column, false, budget)?,
                Some((column, false)) => return self.solve_inexact(column, budget),
            }
        }
    }

    /// One step of Euclid's algorithm on the equality's coefficients, or its removal once one of them is a unit.
    /// False if it has no solution.
    fn reduce_last_equality(&mut self) -> Result<bool, Undecided> {
        let start = self.equalities.len() - self.width;
        let mut row = SmallVec::<[i64; 16]>::from_slice(&self.equalities[start..]);
        self.equalities.truncate(start);
        let Some(pivot) = (1..self.width).filter(|&at| row[at] != 0).min_by_key(|&at| row[at].abs()) else {
            return Ok(row[0] == 0);
        };
        let divisor = content(&row);
        if row[0] % divisor != 0 {
            return Ok(false);
        }
        let smallest = row[pivot];
        if smallest.abs() != divisor {
            self.equalities.extend_from_slice(&row);
            // A change of variable that leaves the equality only the remainders by its smallest coefficient.
            row[pivot] = 0;
        }
        row.iter_mut().for_each(|entry| *entry /= smallest);
        for other in self.equalities.chunks_exact_mut(self.width).chain(self.inequalities.chunks_exact_mut(self.width))
        {
            let factor = -other[pivot];
            if factor != 0 {
                for (entry, &by) in other.iter_mut().zip(&row) {
                    *entry = multiply_add(*entry, by, factor)?;
                }
            }
        }
        Ok(true)
    }

    /// Divides out common factors, keeps the tightest of parallel rows and turns touching opposite rows into an
    /// equality. False on a contradiction.
    fn tighten(&mut self, budget: &mut Budget) -> Result<bool, Undecided> {
        let width = self.width;
        let mut kept = 0;
        for start in (0..self.inequalities.len()).step_by(width) {
            budget.spend(kept / (8 * width))?;
            let (earlier, rest) = self.inequalities.split_at_mut(start);
            let row = &mut rest[..width];
            match content(row) {
                0 if row[0] < 0 => return Ok(false),
                0 => continue,
                1 => {}
                divisor => row.iter_mut().for_each(|entry| *entry = entry.div_euclid(divisor)),
            }
            let mut is_new = true;
            for known in earlier[..kept].chunks_exact_mut(width) {
                if known[1..].iter().zip(&row[1..]).all(|(a, b)| a == b) {
                    known[0] = known[0].min(row[0]);
                    is_new = false;
                } else if known[1..].iter().zip(&row[1..]).all(|(&a, &b)| a == -b) {
                    match known[0].saturating_add(row[0]) {
                        ..0 => return Ok(false),
                        0 => self.equalities.extend_from_slice(row),
                        _ => {}
                    }
                }
            }
            if is_new {
                self.inequalities.copy_within(start..start + width, kept);
                kept += width;
            }
        }
        self.inequalities.truncate(kept);
        Ok(true)
    }

    /// The variable to eliminate next, and whether its elimination is exact.
    fn cheapest_column(&self) -> Option<(usize, bool)> {
        let cost = |column: usize| {
            let (mut lower, mut upper, mut largest_lower, mut largest_upper) = (0usize, 0, 0, 0);
            for coefficient in self.rows().map(|row| row[column]) {
                if coefficient > 0 {
                    (lower, largest_lower) = (lower + 1, largest_lower.max(coefficient));
                } else if coefficient < 0 {
                    (upper, largest_upper) = (upper + 1, largest_upper.max(-coefficient));
                }
            }
            let inexactness = if largest_lower.min(largest_upper) <= 1 { 0 } else { largest_lower.max(largest_upper) };
            (lower + upper > 0).then_some((inexactness, lower * upper, column))
        };
        (1..self.width).filter_map(cost).min().map(|(inexactness, _, column)| (column, inexactness == 0))
    }

    /// Projects a variable out. Over every point of the dark shadow lies an integer point.
    fn eliminate(&mut self, column: usize, dark: bool, budget: &mut Budget) -> Result<(), Undecided> {
        let (width, old) = (self.width, self.inequalities.len());
        let rows = &mut self.inequalities;
        for low in (0..old).step_by(width) {
            let a = rows[low + column];
            if a == 0 {
                rows.extend_from_within(low..low + width);
            } else if a > 0 {
                for high in (0..old).step_by(width) {
                    let b = -rows[high + column];
                    if b <= 0 {
                        continue;
                    }
                    budget.spend(1)?;
                    let start = rows.len();
                    for at in 0..width {
                        rows.push(multiply_add(multiply_add(0, rows[low + at], b)?, rows[high + at], a)?);
                    }
                    if dark {
                        rows[start] = multiply_add(rows[start], 1 - a, b - 1)?;
                    }
                }
            }
        }
        rows.drain(..old);
        Ok(())
    }

    /// The row with the closest opposite row, and the distance between them.
    fn thinnest_slab(&self) -> Option<(&[i64], i64)> {
        let opposite = |a: &[i64], b: &[i64]| a[1..].iter().zip(&b[1..]).all(|(&a, &b)| a == -b);
        let thickness = |row: &[i64]| self.rows().find(|other| opposite(row, other))?[0].checked_add(row[0]);
        self.rows().filter_map(|row| Some((row, thickness(row)?))).min_by_key(|slab| slab.1)
    }

    fn solve_inexact(&self, column: usize, budget: &mut Budget) -> Result<bool, Undecided> {
        for dark in [false, true] {
            let mut shadow = self.clone();
            shadow.eliminate(column, dark, budget)?;
            if shadow.solve(budget)? == dark {
                return Ok(dark);
            }
        }
        // Any solution now lies close to a lower bound, and in any case within the thinnest slab.
        let largest = self.rows().map(|row| -row[column]).max().unwrap_or(1);
        let mut splinters = SmallVec::<[(&[i64], i64); 8]>::new();
        for row in self.rows().filter(|row| row[column] > 0) {
            splinters.push((row, multiply_add(-largest, largest - 1, row[column])?.div_euclid(largest)));
        }
        let planes = splinters.iter().fold(0i64, |sum, splinter| sum.saturating_add(splinter.1 + 1));
        if let Some(slab) = self.thinnest_slab().filter(|slab| slab.1 < planes) {
            splinters = smallvec::smallvec![slab];
        }
        for (row, furthest) in splinters {
            for distance in 0..=furthest {
                let mut plane = self.clone();
                plane.equalities.extend_from_slice(row);
                plane.equalities[0] = multiply_add(row[0], distance, -1)?;
                if plane.solve(budget)? {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }
}
