//! Exact dependences between the instances of statements: every ordered pair that touches one element.

use super::{Access, AccessKind, Dependence, DependenceKind, Direction, Statement};
use crate::analysis::integer_set::{Affine, Budget, Conjunction, Constraint, Set, Undecided, Variable};

/// For one pair of accesses and one carrying loop, and for all of a region.
const STEPS_FOR_ONE: usize = 100_000;
const STEPS_FOR_ALL: usize = 4_000_000;

/// The locals that stand for an element's subscripts, and for the second relation's own, start here.
const ELEMENT: u32 = 1 << 30;
const SECOND: u32 = 1 << 29;

/// The pairs of instances of two access relations that touch one element.
pub(super) fn meetings(first: &Set, second: &Set) -> Result<Set, Undecided> {
    let first = first.renamed(&|variable| match variable {
        Variable::Output(at) => Variable::Local(ELEMENT + at),
        other => other,
    });
    first.intersection(&second.renamed(&|variable| match variable {
        Variable::Input(at) => Variable::Output(at),
        Variable::Output(at) => Variable::Local(ELEMENT + at),
        Variable::Local(at) => Variable::Local(SECOND + at),
        parameter => parameter,
    }))
}

pub(super) fn find(statements: &[Statement]) -> Vec<Dependence> {
    let accesses: Vec<((usize, usize), &Access)> = (statements.iter().enumerate())
        .flat_map(|(at, statement)| statement.accesses.iter().enumerate().map(move |(nth, each)| ((at, nth), each)))
        .collect();
    let mut found = Vec::new();
    let mut steps_left = STEPS_FOR_ALL;
    for &(source, first) in &accesses {
        for &(sink, second) in accesses.iter().filter(|other| other.1.array == first.array) {
            let kind = match (first.kind, second.kind) {
                (AccessKind::Read, AccessKind::Read) => continue,
                (AccessKind::Read, _) => DependenceKind::Anti,
                (_, AccessKind::Read) => DependenceKind::Flow,
                _ => DependenceKind::Output,
            };
            let (from, to) = (&statements[source.0], &statements[sink.0]);
            let shared = from.loops.iter().zip(&to.loops).take_while(|(a, b)| a == b).count();
            let reduction = source.0 == sink.0
                && first.reduction.is_some()
                && (first.reduction, &first.relation) == (second.reduction, &second.relation);
            let pairs = meetings(&first.relation, &second.relation);
            let known = pairs.is_ok();
            let mut pairs = pairs.map_or_else(|_| Set::universe(), |pairs| pairs.without_easy_locals());
            let levels = shared + usize::from(from.places[shared] < to.places[shared]);
            for level in 0..levels {
                let ordered = if level < shared { pairs.with(&at_least(level, 1)) } else { pairs.clone() };
                let allowed = STEPS_FOR_ONE.min(steps_left);
                let mut budget = Budget::new(allowed);
                let ordered = ordered.without_empty_pieces(&mut budget);
                if !ordered.pieces().is_empty() {
                    let exact = directions(&ordered, level, shared, &mut budget).ok().filter(|_| known);
                    let decided = exact.is_some();
                    let directions = exact.unwrap_or_else(|| widest_directions(level, shared));
                    let relation = ordered.simplified(&mut budget).unwrap_or(ordered);
                    found.push(Dependence { kind, source, sink, relation, directions, reduction, decided });
                }
                steps_left -= allowed - budget.left();
                pairs = pairs.with(&Constraint::zero(difference(level)));
            }
        }
    }
    found
}

/// The sink's iteration less the source's.
fn difference(level: usize) -> Affine {
    Affine::difference(Variable::Output(level as u32), Variable::Input(level as u32))
}

fn at_least(level: usize, distance: i64) -> Constraint {
    Constraint::non_negative(difference(level).offset(-distance).expect("a small constant"))
}

const SAME: Direction = Direction { forward: false, same: true, backward: false, distance: Some(0) };

fn widest_directions(carrier: usize, shared: usize) -> Vec<Direction> {
    let widest = |level| Direction { forward: true, same: level > carrier, backward: level > carrier, distance: None };
    (0..shared).map(|level| if level < carrier { SAME } else { widest(level) }).collect()
}

fn directions(pairs: &Set, carrier: usize, shared: usize, budget: &mut Budget) -> Result<Vec<Direction>, Undecided> {
    // A piece may have been kept only because its emptiness was left open.
    if pairs.is_empty(budget)? {
        return Err(Undecided);
    }
    (0..shared).map(|level| if level < carrier { Ok(SAME) } else { direction(pairs, level, budget) }).collect()
}

fn direction(pairs: &Set, level: usize, budget: &mut Budget) -> Result<Direction, Undecided> {
    let (ahead, behind) = (difference(level), difference(level).scaled(-1)?);
    let mut occurs = |constraint| Ok(!pairs.with(&constraint).is_empty(budget)?);
    let forward = occurs(at_least(level, 1))?;
    let same = occurs(Constraint::zero(ahead.clone()))?;
    let backward = occurs(Constraint::non_negative(behind.offset(-1)?))?;
    let mut only_value = |expression: &Affine, sample: &Conjunction| {
        let Some(least) = sample.least_positive(expression, budget)? else { return Ok(None) };
        Ok(pairs.implies(&Constraint::zero(expression.offset(-least)?), budget)?.then_some(least))
    };
    let distance = match (forward, same, backward) {
        (false, true, false) => Some(0),
        (true, false, false) => only_value(&ahead, &pairs.pieces()[0])?,
        (false, false, true) => only_value(&behind, &pairs.pieces()[0])?.map(|distance| -distance),
        _ => None,
    };
    Ok(Direction { forward, same, backward, distance })
}
