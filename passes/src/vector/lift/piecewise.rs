//! Finds the clamp or absolute value that a chain of selects computes, however it is spelt.
//!
//! A function of one variable is worked out as a list of straight pieces. A candidate is taken only if its own
//! pieces are the same, so a near miss never matches.

use super::rules::Rules;
use hexweave_mir::lanes::{Bounds, Graph, Node, NodeId};

const MOST_PIECES: usize = 12;
const MOST_STEPS: u32 = 80;

/// `slope * x + offset` for `x` within `over`.
#[derive(Clone, Copy, Debug)]
struct Piece {
    over: Bounds,
    slope: i128,
    offset: i128,
}

impl Piece {
    fn at(self, x: i128) -> i128 {
        self.slope * x + self.offset
    }

    fn values(self) -> Bounds {
        Bounds::around([self.at(self.over.low), self.at(self.over.high)])
    }

    fn constant(self, number: i128) -> Self {
        Self { slope: 0, offset: number, ..self }
    }

    fn plus(self, other: Self, factor: i128) -> Self {
        Self { slope: self.slope + factor * other.slope, offset: self.offset + factor * other.offset, ..self }
    }

    /// The parts on which the value is below `limit`, and on which it is not.
    fn split_at(self, limit: i128) -> [Option<Self>; 2] {
        let part = |low: i128, high: i128| {
            let over = Bounds::new(low.max(self.over.low), high.min(self.over.high));
            (over.low <= over.high).then_some(Self { over, ..self })
        };
        match self.slope {
            0 if self.offset < limit => [Some(self), None],
            0 => [None, Some(self)],
            1.. => {
                let last_below = (limit - 1 - self.offset).div_euclid(self.slope);
                [part(i128::MIN, last_below), part(last_below + 1, i128::MAX)]
            }
            _ => {
                let last_above = (self.offset - limit).div_euclid(-self.slope);
                [part(last_above + 1, i128::MAX), part(i128::MIN, last_above)]
            }
        }
    }

    fn wrapped(self, bits: u32, signed: bool) -> Option<Vec<Self>> {
        let bias = Bounds::of_type(bits, signed).low;
        let turns = self.plus(self.constant(bias), -1).steps(bits)?;
        Some(turns.into_iter().map(|(part, high)| part.plus(part.constant(bias - (high << bits)), 1)).collect())
    }

    /// The parts on which the value's bits from `bit` up stay the same, each with those bits.
    fn steps(self, bit: u32) -> Option<Vec<(Self, i128)>> {
        let (first, last) = (self.values().low >> bit, self.values().high >> bit);
        let step = |high: i128| Some((self.split_at(high << bit)[1]?.split_at((high + 1) << bit)[0]?, high));
        (last - first < 4).then(|| (first..=last).filter_map(step).collect())
    }
}

struct Evaluator<'a> {
    graph: &'a Graph,
    variable: NodeId,
    steps: u32,
}

impl Evaluator<'_> {
    fn pieces(&mut self, node: NodeId, over: Bounds) -> Option<Vec<Piece>> {
        self.steps = self.steps.checked_sub(1)?;
        let graph = self.graph;
        let zero = Piece { over, slope: 0, offset: 0 };
        let (terms, constant) = graph.as_sum(graph.unassumed(node));
        let (own, _) = graph.as_sum(graph.unassumed(self.variable));
        for slope in [1, -1] {
            if terms.iter().copied().eq(own.iter().map(|&(term, factor)| (term, factor * slope))) {
                return Some(vec![Piece { over, slope, offset: constant }]);
            }
        }
        let each = |parts: [Option<Piece>; 2], below: &dyn Fn(Piece) -> Piece, above: &dyn Fn(Piece) -> Piece| {
            Some(parts[0].map(below).into_iter().chain(parts[1].map(above)).collect::<Vec<_>>())
        };
        let pieces = match graph[graph.unassumed(node)] {
            Node::Const(number) => vec![zero.constant(number)],
            Node::Sum(..) if terms.iter().all(|term| term.1.abs() <= 1 << 32) => {
                let add = |sums: Vec<Piece>, &(term, factor): &(NodeId, i128)| {
                    self.refine(sums, term, |sum, own| Some(vec![Piece { over: own.over, ..sum }.plus(own, factor)]))
                };
                terms.iter().try_fold(vec![zero.constant(constant)], add)?
            }
            Node::Shr(a, amount) => self.refine(vec![zero], a, |_, a| {
                Some(a.steps(amount)?.into_iter().map(|(part, high)| part.constant(high)).collect())
            })?,
            Node::Load { stream, offset, bits, signed } => match graph[self.variable] {
                Node::Load { stream: s, offset: o, bits: b, .. } if (s, o, b) == (stream, offset, bits) => {
                    Piece { slope: 1, ..zero }.wrapped(bits, signed)?
                }
                _ => return None,
            },
            Node::Wrap { of, bits, signed } => self.refine(vec![zero], of, |_, a| a.wrapped(bits, signed))?,
            Node::Clamp(a, Bounds { low, high }) => self.refine(vec![zero], a, |_, a| {
                let [below, rest] = a.split_at(low);
                let upper =
                    each(rest.map_or([None; 2], |rest| rest.split_at(high)), &|own| own, &|own| own.constant(high))?;
                Some(below.map(|own| own.constant(low)).into_iter().chain(upper).collect())
            })?,
            Node::Abs(a) => {
                self.refine(vec![zero], a, |_, a| each(a.split_at(0), &|own| own.plus(own, -2), &|own| own))?
            }
            Node::Not(a) => self.refine(vec![zero], a, |_, a| Some(vec![a.constant(1 - a.offset)]))?,
            Node::Greater(a, b) => self.both(a, b, over, |a, b| {
                each(a.plus(b, -1).split_at(1), &|own| own.constant(0), &|own| own.constant(1))
            })?,
            Node::Equal(a, b) => self.both(a, b, over, |a, b| {
                let [below, rest] = a.plus(b, -1).split_at(0);
                let rest = rest.map_or([None; 2], |rest| rest.split_at(1));
                let upper = each(rest, &|own| own.constant(1), &|own| own.constant(0))?;
                Some(below.map(|own| own.constant(0)).into_iter().chain(upper).collect())
            })?,
            Node::Bits(op, a, b) | Node::Logic(op, a, b) => self.both(a, b, over, |a, b| {
                Some(vec![a.constant(op.apply(a.values().as_constant()?, b.values().as_constant()?))])
            })?,
            Node::Select(mask, if_true, if_false) => {
                let masks = self.pieces(mask, over)?;
                let arms =
                    masks.iter().map(|mask| self.pieces(if mask.offset != 0 { if_true } else { if_false }, mask.over));
                arms.collect::<Option<Vec<_>>>()?.concat()
            }
            _ => return None,
        };
        (pieces.len() <= MOST_PIECES && pieces.iter().all(|piece| piece.slope.abs() <= 1 << 32)).then_some(pieces)
    }

    /// Cuts each piece where those of `node` end, and combines the two.
    fn refine(
        &mut self,
        pieces: Vec<Piece>,
        node: NodeId,
        combine: impl Fn(Piece, Piece) -> Option<Vec<Piece>>,
    ) -> Option<Vec<Piece>> {
        let mut combined = Vec::new();
        for piece in pieces {
            for own in self.pieces(node, piece.over)? {
                combined.extend(combine(Piece { over: own.over, ..piece }, own)?);
            }
        }
        Some(combined)
    }

    fn both(
        &mut self,
        a: NodeId,
        b: NodeId,
        over: Bounds,
        combine: impl Fn(Piece, Piece) -> Option<Vec<Piece>>,
    ) -> Option<Vec<Piece>> {
        let first = self.pieces(a, over)?;
        self.refine(first, b, combine)
    }
}

/// What a mask tests, from the outside in, each without its constant.
fn tested_variables(graph: &mut Graph, mask: NodeId) -> Vec<NodeId> {
    let (mut variables, mut pending) = (Vec::new(), vec![mask]);
    while let Some(node) = pending.pop().filter(|_| variables.len() < 4) {
        let (terms, constant) = graph.as_sum(node);
        match graph[graph.unassumed(node)].clone() {
            Node::Const(_) => {}
            test @ (Node::Greater(..) | Node::Equal(..) | Node::Not(_) | Node::Logic(..)) => {
                pending.extend(test.operands())
            }
            Node::Load { stream, offset, bits, .. } => variables.extend([true, false].map(|signed| {
                graph.leaf(
                    Node::Load { stream, offset, bits, signed },
                    Bounds::of_type(bits, signed),
                    graph.section(node),
                )
            })),
            own => {
                let (bare, bounds) = (graph.sum(&terms, 0), graph.bounds(node).plus(Bounds::exactly(-constant)));
                variables.push(graph.assume(bare, bounds));
                pending.extend(if terms.len() == 1 && !matches!(own, Node::Mul(..)) {
                    own.operands().first().copied()
                } else {
                    None
                });
            }
        }
    }
    variables
}

/// A node with the same low `bits` as `select`, made of a clamp and perhaps an absolute value.
pub fn as_clamp(graph: &mut Graph, select: NodeId, mask: NodeId, bits: u32) -> Option<NodeId> {
    let evaluate =
        |graph: &Graph, variable, node, over| Evaluator { graph, variable, steps: MOST_STEPS }.pieces(node, over);
    for variable in tested_variables(graph, mask) {
        let over = graph.bounds(variable);
        let Some(pieces) = evaluate(graph, variable, select, over).filter(|_| over.lane_bits() <= 64) else { continue };
        let sloped = || pieces.iter().filter(|piece| piece.slope != 0);
        let Some(&first) = sloped().max_by_key(|piece| (piece.slope, piece.over.high - piece.over.low)) else {
            continue;
        };
        let reach = sloped().map(|piece| piece.values()).reduce(Bounds::union)?;
        let (terms, _) = graph.as_sum(variable);
        let terms: Vec<_> = terms.iter().map(|&(term, factor)| (term, factor * first.slope)).collect();
        let line = graph.sum(&terms, first.offset);
        let line = graph.assume(line, Piece { over, ..first }.values());
        let shape = if sloped().all(|piece| piece.slope == first.slope) { line } else { graph.abs(line) };
        for (below, above) in [(0, 0), (1, 1), (0, 1), (1, 0)] {
            let candidate = graph.clamp(shape, Bounds::new(reach.low - below, reach.high + above));
            let agrees = |piece: &Piece| {
                let same = |own: &Piece| {
                    let difference = own.plus(*piece, -1).values().as_constant();
                    difference.is_some_and(|number| Bounds::of_type(bits, false).wrap(number) == 0)
                };
                evaluate(graph, variable, candidate, piece.over).is_some_and(|own| own.iter().all(same))
            };
            if pieces.iter().all(agrees) {
                return Some(candidate);
            }
        }
    }
    None
}
