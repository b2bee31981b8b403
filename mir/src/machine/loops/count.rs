//! The trip count of a machine loop, as a formula over the registers that are known before it.

use super::induction::Comparison;
use super::{ExitTest, MachineLoop, Refusal, Sum, Values};
use crate::ir::{BinaryOp, IntPredicate, sign_extend, zero_extend};
use crate::machine::{Exit, Reg};
use crate::target::loops::{Input, Meaning};
use crate::trip_count::{self, Arithmetic, Condition, Promises, Test};
use smallvec::SmallVec;

/// How many dominators of a loop are searched for the branches that guard it.
const GUARD_DEPTH: usize = 12;

/// A node of a [`Formula`], if any, plus a constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Term {
    pub node: Option<usize>,
    pub offset: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Node {
    Reg(Reg),
    Binary(BinaryOp, Term, Term),
}

/// Wrapping arithmetic of one width. A node names only those before it.
#[derive(Clone, Debug)]
pub struct Formula {
    pub bits: u32,
    pub nodes: Vec<Node>,
    /// For some terms, a register that already holds them.
    pub held: Vec<(Term, Reg)>,
    guards: Vec<Condition<Term>>,
}

/// How often a loop's control block runs, if no other exit is taken.
#[derive(Clone, Debug)]
pub struct TripCount {
    pub formula: Formula,
    /// One less than the count, as an unsigned number of the formula's width.
    pub backedges: Term,
    /// The count is right where these hold, and [`ExitTest::bound_must_fit`] does.
    pub conditions: SmallVec<[Condition<Term>; 2]>,
    /// The count is not `2^bits`.
    pub fits_width: bool,
}

/// Which value of the counter a count starts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CountFrom {
    Entry,
    /// Whatever the induction register holds: the count is of the trips that are left.
    AnyTrip,
}

impl TripCount {
    /// The count, where it is a constant that holds without conditions.
    pub fn constant(&self) -> Option<u64> {
        let backedges = self.formula.as_constant(self.backedges).filter(|_| self.conditions.is_empty())?;
        zero_extend(backedges, self.formula.bits).checked_add(1)
    }
}

impl MachineLoop<'_> {
    /// Solves an exit test of this loop with the closed form that scalar evolution uses.
    pub fn trip_count(self, values: &Values, test: &ExitTest, from: CountFrom) -> Result<TripCount, Refusal> {
        let mut formula = Formula { bits: test.bits, nodes: Vec::new(), held: Vec::new(), guards: Vec::new() };
        for guard in self.guards(values).filter(|guard| guard.bits == test.bits) {
            let (a, b) = (formula.input(values, guard.left), formula.input(values, guard.right));
            formula.guards.push(Condition { predicate: guard.predicate, a, b });
            formula.guards.push(Condition { predicate: guard.predicate.swapped(), a: b, b: a });
        }
        let first = match from {
            CountFrom::Entry => formula.input(values, Input::Reg(test.counter.start)),
            CountFrom::AnyTrip => formula.node(Node::Reg(test.counter.register.into())),
        };
        let (offset, step) = (formula.sum(values, &test.offset), formula.sum(values, &test.counter.step));
        let (start, bound) = (formula.binary(BinaryOp::Add, first, offset), formula.input(values, test.bound));
        let facts = self.function().blocks[self.header()].facts;
        let finite = facts.count_fits || (facts.max_trips.is_some() && self.exiting_blocks().count() == 1);
        let promises = Promises { finite, ..Promises::default() };
        let solved = Test { start, step, bound, predicate: test.predicate, bits: test.bits, promises };
        let count = trip_count::count(&mut formula, &solved).ok_or_else(|| {
            Refusal::with_hint(
                "its counter wraps, or never meets its bound",
                "check the direction and size of the step",
            )
        })?;
        let fits_width = (finite && test.bits >= 32) || formula.stops_short_of_width(&solved, count.backedges);
        Ok(TripCount { formula, backedges: count.backedges, conditions: count.conditions, fits_width })
    }

    /// The comparisons that hold whenever the loop is entered.
    fn guards(self, values: &Values) -> impl Iterator<Item = Comparison> {
        let (function, cfg) = (self.function(), &self.function().cfg);
        let dominators = std::iter::successors(Some(self.header()), |&block| cfg.dominators().parent(block));
        dominators.take(GUARD_DEPTH).filter_map(move |block| {
            let pred = match *cfg.preds(block) {
                [pred] => pred,
                _ => cfg.entering_block(cfg.loops().loop_with_header(block)?)?,
            };
            let Exit::Branch(condition) = function.blocks[pred].exit else { return None };
            values.comparison(condition, cfg.succs(pred)[0] == block)
        })
    }
}

impl Formula {
    fn node(&mut self, node: Node) -> Term {
        let index = self.nodes.iter().position(|&each| each == node).unwrap_or_else(|| {
            self.nodes.push(node);
            self.nodes.len() - 1
        });
        Term { node: Some(index), offset: 0 }
    }

    fn input(&mut self, values: &Values, input: Input) -> Term {
        let reg = match values.resolve(input) {
            Input::Constant(number) => return self.constant(number),
            Input::Reg(reg) => reg,
        };
        if let Some((Meaning::Add(_, Input::Constant(amount)), Some(base @ Reg::Virt(..)))) = values.meaning(reg) {
            let base = self.node(Node::Reg(base));
            let term = self.plus(base, amount);
            self.held.push((term, reg));
            return term;
        }
        self.node(Node::Reg(reg))
    }

    fn sum(&mut self, values: &Values, sum: &Sum) -> Term {
        let constant = self.constant(sum.constant);
        sum.registers.iter().fold(constant, |total, &(reg, subtracts)| {
            let term = self.input(values, Input::Reg(reg));
            self.binary(if subtracts { BinaryOp::Sub } else { BinaryOp::Add }, total, term)
        })
    }

    pub fn plus(&self, term: Term, amount: i64) -> Term {
        Term { node: term.node, offset: sign_extend(term.offset.wrapping_add(amount), self.bits) }
    }

    /// The least and greatest number that a term can be, by the guards on its node.
    fn range(&self, term: Term, signed: bool) -> (i128, i128) {
        let number = |raw: i64, signed| if signed { i128::from(raw) } else { i128::from(zero_extend(raw, self.bits)) };
        let whole = |signed| {
            if signed { (-1 << (self.bits - 1), (1 << (self.bits - 1)) - 1) } else { (0, (1 << self.bits) - 1) }
        };
        if term.node.is_none() {
            return (number(term.offset, signed), number(term.offset, signed));
        }
        let (mut least, mut most): (i128, i128) = whole(signed);
        for guard in self.guards.iter().filter(|guard| guard.a.node == term.node) {
            use IntPredicate::*;
            let (floor, ceiling) = whole(guard.predicate.is_signed());
            let bound = self.as_constant(guard.b).map(|bound| number(bound, guard.predicate.is_signed()));
            let (lowest, highest) = bound.map_or((floor, ceiling), |bound| (bound, bound));
            let (low, high) = match guard.predicate {
                Slt | Ult => (floor, highest - 1),
                Sle | Ule => (floor, highest),
                Sgt | Ugt => (lowest + 1, ceiling),
                Sge | Uge => (lowest, ceiling),
                Eq => (lowest, highest),
                Ne => (floor + i128::from(bound == Some(floor)), ceiling),
            };
            // The interval moves by the difference of the offsets, and is of use where it then does not wrap.
            let shift = i128::from(term.offset) - i128::from(guard.a.offset);
            let start = (low + shift - whole(signed).0).rem_euclid(1 << self.bits) + whole(signed).0;
            if start + (high - low) <= whole(signed).1 {
                (least, most) = (least.max(start), most.min(start + (high - low)));
            }
        }
        (least, most)
    }

    fn stops_short_of_width(&mut self, test: &Test<Term>, backedges: Term) -> bool {
        use IntPredicate::*;
        let (all_ones, before) = (self.constant(-1), self.binary(BinaryOp::Sub, test.start, test.step));
        let step = self.as_constant(test.step);
        self.proves(Ne, backedges, all_ones)
            || match test.predicate {
                Eq => true,
                // The counter is back where it began after `2^bits` trips.
                Ne => step.is_some_and(|step| step % 2 == 0) || self.proves(Ne, before, test.bound),
                predicate => {
                    let lowest = if predicate.is_signed() { i64::MIN >> (64 - self.bits) } else { 0 };
                    let far_end =
                        self.constant(if matches!(predicate, Slt | Sle | Ult | Ule) { lowest } else { !lowest });
                    step.is_some_and(|step| step.unsigned_abs() > 1)
                        || self.proves(Ne, test.start, far_end)
                        || self.proves(Ne, before, test.bound) && matches!(predicate, Slt | Sgt | Ult | Ugt)
                }
            }
    }
}

impl Arithmetic for Formula {
    type Value = Term;

    fn constant(&mut self, number: i64) -> Term {
        Term { node: None, offset: sign_extend(number, self.bits) }
    }

    fn as_constant(&self, term: Term) -> Option<i64> {
        term.node.is_none().then_some(term.offset)
    }

    fn binary(&mut self, op: BinaryOp, a: Term, b: Term) -> Term {
        let bare = |term: Term| Term { offset: 0, ..term };
        let (nodes, offset) = match op {
            BinaryOp::Add if a.node.is_none() || b.node.is_none() => {
                (Term { node: a.node.or(b.node), offset: a.offset }, b.offset)
            }
            BinaryOp::Sub if b.node.is_none() => (a, b.offset.wrapping_neg()),
            BinaryOp::Sub if a.node == b.node => (self.constant(a.offset), b.offset.wrapping_neg()),
            BinaryOp::Add => (self.node(Node::Binary(op, bare(a), bare(b))), a.offset.wrapping_add(b.offset)),
            BinaryOp::Sub => (self.node(Node::Binary(op, bare(a), bare(b))), a.offset.wrapping_sub(b.offset)),
            _ => (self.node(Node::Binary(op, a, b)), 0),
        };
        self.plus(nodes, offset)
    }

    fn proves(&mut self, predicate: IntPredicate, a: Term, b: Term) -> bool {
        use IntPredicate::*;
        let implies = |known| {
            known == predicate
                || matches!((known, predicate), (Slt, Sle | Ne) | (Sgt, Sge | Ne) | (Ult, Ule | Ne) | (Ugt, Uge | Ne))
        };
        if self.guards.iter().any(|guard| guard.a == a && guard.b == b && implies(guard.predicate)) {
            return true;
        }
        let ordered = |signed| {
            let ((a_least, a_most), (b_least, b_most)) = (self.range(a, signed), self.range(b, signed));
            // Of two terms on one node, neither wraps if their intervals are as far apart as their offsets.
            let gap = i128::from(a.offset) - i128::from(b.offset);
            if a.node == b.node && a_least - b_least == gap && a_most - b_most == gap {
                return (gap, gap);
            }
            (a_least - b_most, a_most - b_least)
        };
        let (least, most) = ordered(predicate.is_signed());
        match predicate {
            Eq => a == b,
            Ne => {
                (a.node == b.node && a != b)
                    || [(least, most), ordered(true)].iter().any(|&(least, most)| least > 0 || most < 0)
            }
            Slt | Ult => most < 0,
            Sle | Ule => most <= 0,
            Sgt | Ugt => least > 0,
            Sge | Uge => least >= 0,
        }
    }
}
