//! How often each loop goes round.

use super::bounds::{conjuncts, other_signedness};
use super::{Answer, Expr, Guards, Kind, NESTING_LIMIT, Scev};
use hexweave_mir::cfg::{Block, Loop};
use hexweave_mir::ir::{BinaryOp, Flags, IntPredicate, Op, Value};
use hexweave_mir::trip_count::{self, Arithmetic, Condition, Promises, Test};
use smallvec::SmallVec;

/// One test that leaves a loop. A branch on `a && b` makes two.
#[derive(Clone, Copy, Debug)]
pub struct Exit<'a> {
    pub exiting: Block,
    /// The condition, or the terminator if that is no two-way branch.
    pub test: Value,
    /// How often the back edge is taken before this test leaves, if no other leaves first.
    pub backedges: Option<Expr<'a>>,
    /// What must hold on entry for the count to be right.
    pub conditions: &'a Guards<'a>,
}

impl<'a> Exit<'a> {
    /// The count, if it needs no condition.
    pub fn certain(&self) -> Option<Expr<'a>> {
        self.backedges.filter(|_| self.conditions.is_empty())
    }
}

/// All counts are unsigned numbers of back edges taken, and hold once the loop is entered. The header runs once more.
#[derive(Clone, Copy, Debug, Default)]
pub struct LoopCount<'a> {
    pub exits: &'a [Exit<'a>],
    /// Known if every exit is counted.
    pub exact: Option<Expr<'a>>,
    /// The least count of the counted exits; the others may leave earlier.
    pub bound: Option<Expr<'a>>,
    pub max: Option<u64>,
    /// What the branches above the loop have established.
    pub guards: &'a Guards<'a>,
}

struct Guarded<'s, 'a, 'f> {
    scev: &'s mut Scev<'a, 'f>,
    guards: &'a Guards<'a>,
    bits: u32,
}

impl<'a> Arithmetic for Guarded<'_, 'a, '_> {
    type Value = Expr<'a>;

    fn constant(&mut self, number: i64) -> Expr<'a> {
        self.scev.arena.constant(number, self.bits)
    }

    fn as_constant(&self, value: Expr<'a>) -> Option<i64> {
        value.as_constant()
    }

    fn binary(&mut self, op: BinaryOp, a: Expr<'a>, b: Expr<'a>) -> Expr<'a> {
        let divisor = match op {
            BinaryOp::UDiv => b.as_constant(),
            BinaryOp::LShr => Some(1 << b.offset()),
            _ => None,
        };
        divisor.and_then(|divisor| self.scev.divide(a, divisor, self.guards)).unwrap_or_else(|| a.binary(op, b))
    }

    fn proves(&mut self, predicate: IntPredicate, a: Expr<'a>, b: Expr<'a>) -> bool {
        self.scev.proves(predicate, a, b, self.guards)
    }
}

impl<'a> Scev<'a, '_> {
    pub fn count(&mut self, id: Loop) -> LoopCount<'a> {
        if let Some(&count) = self.counts.get(&id) {
            return count;
        }
        if self.nesting >= NESTING_LIMIT {
            return LoopCount::default();
        }
        self.counts.insert(id, LoopCount::default());
        self.nesting += 1;
        let count = self.find_count(id);
        self.nesting -= 1;
        self.counts.insert(id, count);
        self.note(Answer::Count(id));
        count
    }

    /// How often the header runs, if that is a known constant.
    pub fn constant_trips(&mut self, id: Loop) -> Option<u64> {
        let exact = self.count(id).exact?;
        hexweave_mir::ir::zero_extend(exact.as_constant()?, exact.bits()).checked_add(1)
    }

    /// The most that the header runs.
    pub fn max_trips(&mut self, id: Loop) -> Option<u64> {
        self.count(id).max?.checked_add(1)
    }

    /// A number that divides how often the header runs.
    pub fn trip_multiple(&mut self, id: Loop) -> u64 {
        let Some(exact) = self.count(id).exact else { return 1 };
        self.constant_trips(id).unwrap_or_else(|| 1 << self.range(exact + 1, &[]).trailing_zeros().min(63))
    }

    fn find_count(&mut self, id: Loop) -> LoopCount<'a> {
        let (cfg, dfg, header) = (&self.function.cfg, self.dfg, self.loops.header(id));
        let mut tests: SmallVec<[(Block, Value, Option<bool>); 4]> = SmallVec::new();
        for (exiting, exit) in cfg.exit_edges(id) {
            let branch = dfg.terminator(exiting);
            let mut latches = cfg.preds(header).iter().filter(|&&pred| self.loops.contains(id, pred));
            let runs_each_trip = latches.all(|&latch| cfg.dominators().dominates(exiting, latch));
            if dfg[branch].op == Op::Branch && runs_each_trip {
                let stays = conjuncts(dfg, dfg[branch].args[0], cfg.succs(exiting)[0] != exit);
                tests.extend(stays.into_iter().map(|(test, truth)| (exiting, test, Some(truth))));
            } else {
                tests.push((exiting, branch, None));
            }
        }
        let (guards, is_only) = (self.guards(header), tests.len() == 1);
        let mut exits: SmallVec<[Exit<'a>; 4]> = SmallVec::new();
        for (exiting, test, stays) in tests {
            let count = stays.and_then(|stays| {
                self.count_test(id, exiting, test, stays, is_only, guards).and_then(at_usual_width).or_else(|| {
                    let backedges = self.arena.constant(self.simulate(id, test, stays)?.into(), 32);
                    Some(trip_count::Count { backedges, conditions: SmallVec::new() })
                })
            });
            let conditions = self.arena.keep(count.as_ref().map_or(&[][..], |count| &count.conditions));
            exits.push(Exit { exiting, test, backedges: count.map(|count| count.backedges), conditions });
        }

        let counted = exits.iter().filter_map(Exit::certain);
        let bits = counted.clone().map(Expr::bits).max().unwrap_or(0);
        let bound = counted.take(8).map(|count| count.resize(bits, false)).reduce(|a, b| a.binary(BinaryOp::UMin, b));
        let exact = bound.filter(|_| exits.len() <= 8 && exits.iter().all(|exit| exit.certain().is_some()));
        let promised = dfg.blocks[header].facts.max_trips.map(|trips| u64::from(trips.max(1) - 1));
        let max = bound.map(|bound| self.range(bound, guards).umax).into_iter().chain(promised).min();
        LoopCount { exits: self.arena.keep(&exits), exact, bound, max, guards }
    }

    fn count_test(
        &mut self,
        id: Loop,
        exiting: Block,
        test: Value,
        stays: bool,
        is_only: bool,
        guards: &'a Guards<'a>,
    ) -> Option<trip_count::Count<Expr<'a>>> {
        use IntPredicate::*;
        let Condition { mut predicate, a, b } = low_bits_only(self.comparison(test, stays, exiting)?);
        let (mut counter, mut limit) = (self.recurrence(a, id)?, self.recurrence(b, id)?);
        let mut values = [self.dfg[test].args[0], self.dfg[test].args[1]];
        if counter.step.as_constant() == Some(0) {
            (counter, limit, predicate) = (limit, counter, predicate.swapped());
            values.reverse();
        }
        let is_pointer = self.dfg.ty(values[0]).is_ptr();
        let keeps_order = |scev: &Self, value, predicate: IntPredicate| {
            let has_direction = predicate.is_signed() || is_pointer || matches!(predicate, Ult | Ule);
            has_direction && scev.never_wraps(value, id, predicate.is_signed())
        };
        if self.dfg[test].flags.contains(Flags::SAME_SIGN)
            && a.bits() == self.dfg.ty(values[0]).bits()
            && !keeps_order(self, values[0], predicate)
        {
            predicate = other_signedness(predicate);
        }
        let no_wrap = a.bits() == self.dfg.ty(values[0]).bits() && keeps_order(self, values[0], predicate);
        let is_order = !matches!(predicate, Eq | Ne);
        let limit_moves = limit.step.as_constant() != Some(0);
        if limit_moves && is_order {
            // Two counters that approach each other meet as one that takes both steps.
            let are_small = [counter.step, limit.step]
                .iter()
                .all(|step| step.as_constant().is_some_and(|step| step.unsigned_abs() < 64));
            if !(are_small && no_wrap && keeps_order(self, values[1], predicate.swapped())) {
                return None;
            }
        }
        let bumps_phi =
            |&arg: &Value| self.header_inputs(arg).is_some_and(|(own, _, next)| own == id && next == values[0]);
        let stepped = !limit_moves && self.dfg[values[0]].args.iter().any(bumps_phi);
        let (step, bits) = (counter.step - limit.step, a.bits());
        let mut test = Test {
            start: counter.start,
            step,
            bound: limit.start,
            predicate,
            bits,
            promises: Promises { no_wrap, stepped, finite: false },
        };
        let count = trip_count::count(&mut Guarded { scev: self, guards, bits }, &test);
        if count.as_ref().is_some_and(|count| !count.conditions.is_empty()) && is_only && self.must_end(id) {
            test.promises.finite = true;
            return trip_count::count(&mut Guarded { scev: self, guards, bits }, &test);
        }
        count
    }

    /// Whether the language lets us take it that a loop ends: it must make progress, and nothing in it is observable.
    fn must_end(&self, id: Loop) -> bool {
        let dfg = self.dfg;
        let is_quiet = |&value: &Value| match dfg[value].op {
            op if op.is_terminator() => true,
            op => op.access().map_or_else(|| !dfg.has_side_effects(value), |access| access.is_plain()),
        };
        (self.function.attributes.must_progress || dfg.blocks[self.loops.header(id)].facts.must_progress)
            && self.loops.blocks(id).iter().all(|&block| dfg.insts(block).iter().all(is_quiet))
    }
}

/// A test of a number's low bits, as in `p % 4 != 0`, is a test of a counter of that width.
fn low_bits_only(test: Condition<Expr>) -> Condition<Expr> {
    let (low, bits) = match test.a.kind() {
        Kind::Binary(BinaryOp::URem, low, unit) if unit.as_constant().is_some_and(|unit| unit.count_ones() == 1) => {
            (low, unit.offset().trailing_zeros())
        }
        Kind::Resize(low, false) if low.bits() < test.a.bits() => (low, low.bits()),
        _ => return test,
    };
    if test.predicate.is_signed() || test.b.as_constant().is_none_or(|number| number >> bits != 0) {
        return test;
    }
    Condition { a: low.resize(bits, false), b: test.b.resize(bits, false), ..test }
}

/// Restates a count of a few bits, which no target could compute, as a remainder of 32 or 64 bits.
fn at_usual_width(count: trip_count::Count<Expr>) -> Option<trip_count::Count<Expr>> {
    let (narrow, bits) = (count.backedges, count.backedges.bits());
    if matches!(bits, 8 | 16 | 32 | 64) {
        return Some(count);
    }
    let (wide, mut is_polynomial) = (if bits < 32 { 32 } else { 64 }, count.conditions.is_empty());
    let whole = narrow.map_atoms(wide, |atom| match atom.kind() {
        Kind::Resize(inner, signed) => inner.resize(wide, signed),
        Kind::Trip(header) => atom.arena().trip(header, wide),
        kind => {
            is_polynomial &= matches!(kind, Kind::Value(_));
            atom.resize(wide, false)
        }
    });
    is_polynomial
        .then(|| trip_count::Count { backedges: whole.binary(BinaryOp::URem, whole.constant(1 << bits)), ..count })
}
