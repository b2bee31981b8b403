//! The planner: decides for each nest what to unroll, exchange and jam, and builds only that.
//!
//! It works in rounds. In each, every nest gets at most one change along each path from its root, chosen with the
//! later ones in mind, and the next round sees the result. All nests are read first and then edited, so that
//! no analysis is computed again between them.

use cranelift_entity::SecondaryMap;
use hexweave_mir::cfg::{Block, Loop};
use hexweave_mir::context::{Context, OptLevel};
use hexweave_mir::diagnostic::Diagnostic;
use hexweave_mir::ir::{Flags, Function, Op, Value};
use hexweave_mir::loop_facts::{LoopFacts, LoopRole, Request, Topic};

use rustc_hash::{FxHashMap, FxHashSet};

use super::estimate::{Factors, Nest, Price, ROLLED};
use super::interchange::Interchange;
use super::jam::{self, Jam, Lanes};
use super::shape::{Shape, size_of, tidy, tidy_and_hoist, wants_speed};
use super::unroll;
use super::version::version_loops;
use super::widen::{Widening, is_half};
use crate::analysis::alias::Alias;
use crate::analysis::scev::{Arena, Scev};
use crate::analysis::scop::{Check, LockStep, LoopAccesses};
use crate::scalar::canonical_loops::close_loops;
use crate::vector;

const ROUNDS: usize = 5;
/// A nest with more instructions is planned in parts, and a part with more is left alone.
const NEST_LIMIT: usize = 400;
/// The most instructions that a pragma may ask for.
const PRAGMA_LIMIT: usize = 8192;
/// The factor of a pragma that names none.
const DEFAULT_FACTOR: u32 = 4;
/// The most trips and instructions of a loop that is unrolled fully unasked: alone, and inside another loop.
const FULL_LIMITS: [(u32, usize); 2] = [(4, 48), (16, 128)];
/// The same for a loop that indexes a local array, which may then live in registers.
const LOCAL_ARRAY_LIMITS: (u32, usize) = (16, 256);
/// A loop of this many instructions may not fill a packet, once its counters and addresses are gone.
const TINY_SIZE: usize = 10;
/// Dividing a count by 3 or 6 would cost more than it gains, so these are tried only where nothing is left over.
const FACTORS: [u8; 5] = [2, 3, 4, 6, 8];
const WIDE_FACTORS: [u8; 3] = [1, 2, 4];
/// The factors of the outer and the inner of two loops that are jammed together.
const TILES: [[u8; 2]; 3] = [[2, 2], [2, 4], [4, 2]];
/// What the speed of a loop inside a remainder counts for.
const REMAINDER_HEAT: f32 = 0.25;
/// Vectors that are this many times faster than the rolled loop are not compared with a scalar jam.
const SURE_SPEED: f32 = 4.0;
/// The least gain in score that is worth a change.
const MARGIN: f32 = 0.06;

/// When the planner runs.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    /// Before vectorization: all but the partial unrolling of innermost loops.
    Nests,
    Innermost,
}

struct Choice<'a> {
    id: Loop,
    jam: Jam<'a>,
    speed: f32,
    /// By how much it lowers the score.
    gain: f32,
}

enum Change<'a> {
    UnrollFully(Shape, u32),
    Unroll(Shape, u32),
    Interchange(Interchange<'a>, Block, Check<'a>),
    Jam(Jam<'a>),
}

/// What the vectorizer is going to widen, by the source of each loop, which its copies share.
#[derive(Default)]
struct Reserved {
    /// The loops to leave as they are: each vector loop, and the loops around and in it as far as jams go.
    vector_loops: FxHashSet<Block>,
    unjammed: FxHashSet<Block>,
    jams: FxHashMap<Block, u32>,
}

struct Planner<'p, 'a, 'f> {
    context: &'f Context<'f>,
    reserved: &'p mut Reserved,
    phase: Phase,
    scev: Scev<'a, 'f>,
    alias: Alias<'f>,
    uses: SecondaryMap<Value, u32>,
    changes: Vec<Change<'a>>,
    remarks: Vec<(Block, bool, String)>,
    /// Pragmas that were refused, and loops for which nothing more is to be done.
    settled: Vec<(Block, LoopFacts)>,
}

/// Unrolls short loops fully, and exchanges and jams loops.
pub fn run(function: &mut Function, context: &Context) -> Result<(), Diagnostic> {
    run_phase(function, context, Phase::Nests)
}

/// Unrolls the innermost loops whose trips take a fraction of a cycle more than their work, or that have a pragma.
pub fn unroll_innermost(function: &mut Function, context: &Context) -> Result<(), Diagnostic> {
    run_phase(function, context, Phase::Innermost)
}

fn run_phase(function: &mut Function, context: &Context, phase: Phase) -> Result<(), Diagnostic> {
    let (mut reserved, mut has_new_bodies) =
        (Reserved::default(), phase == Phase::Nests && wants_speed(function, context));
    for _ in 0..if phase == Phase::Nests { ROUNDS } else { 1 } {
        if function.cfg.loops().is_empty() || context.options.opt_level == OptLevel::None {
            break;
        }
        if has_new_bodies {
            close_loops(function);
        }
        let arena = Arena::new();
        let (scev, alias) = (Scev::new(function, &arena), Alias::new(function, context.module));
        let (uses, changes, remarks, settled) = (function.dfg.use_counts(), Vec::new(), Vec::new(), Vec::new());
        let mut planner =
            Planner { context, reserved: &mut reserved, phase, scev, alias, uses, changes, remarks, settled };
        if has_new_bodies {
            function.cfg.loops().roots().for_each(|root| planner.reserve_vector_loops(root));
        }
        planner.plan_all();
        let Planner { changes, remarks, settled, .. } = planner;
        for (header, applied, text) in remarks {
            let source = function.dfg.blocks[header].facts.source.unwrap_or(header);
            if !function.remarks.iter().rev().take(64).any(|old| old.source == source && old.text == text) {
                function.remark(header, Topic::Plan, applied, text);
            }
        }
        let is_unsettled = !settled.is_empty();
        settled.into_iter().for_each(|(header, facts)| function.dfg.blocks[header].facts = facts);
        if changes.is_empty() && !is_unsettled {
            break;
        }
        has_new_bodies &= changes.iter().any(|change| matches!(change, Change::UnrollFully(..)));
        apply(function, context, phase, &changes)?;
    }
    Ok(())
}

fn apply(function: &mut Function, context: &Context, phase: Phase, changes: &[Change]) -> Result<(), Diagnostic> {
    if changes.is_empty() {
        return Ok(());
    }
    let checked = changes.iter().filter_map(|change| match change {
        Change::Interchange(_, header, check) if !check.is_empty() => Some((*header, check.clone())),
        _ => None,
    });
    let checked: Vec<_> = checked.collect();
    if !checked.is_empty() {
        version_loops(function, checked);
    }
    // Counts and checks may name the results of earlier loops, so they become instructions before loops are closed.
    let mut prepared = Vec::new();
    for change in changes {
        match change {
            Change::Jam(jam) if jam.lanes.needs_peeling => {}
            Change::Jam(jam) => prepared.push(jam::prepare(function, jam)),
            Change::Interchange(interchange, ..) => interchange.apply(function),
            Change::Unroll(..) | Change::UnrollFully(..) => {}
        }
    }
    function.dfg.apply_replacements();
    close_loops(function);
    prepared.into_iter().for_each(|prepared| prepared.apply(function));
    for change in changes {
        match change {
            Change::UnrollFully(shape, trips) => unroll::fully(function, shape, *trips),
            Change::Unroll(shape, factor) => {
                let facts = &mut function.dfg.blocks[shape.header()].facts;
                *facts = LoopFacts { unroll: Request::Never, min_trips: 1, ..*facts };
                unroll::partially(function, shape, *factor);
            }
            Change::Jam(jam) if jam.lanes.needs_peeling => unroll::peel(function, &jam.lanes.shape),
            Change::Jam(_) | Change::Interchange(..) => {}
        }
    }
    let exposes_invariants =
        changes.iter().any(|change| matches!(change, Change::UnrollFully(..) | Change::Interchange(..)));
    // After vectorization the loads of a short loop are too wide to be kept in registers around it.
    if exposes_invariants && phase == Phase::Nests {
        tidy_and_hoist(function, context)
    } else {
        tidy(function, context)
    }
}

impl<'a, 'f> Planner<'_, 'a, 'f> {
    fn function(&self) -> &'f Function {
        self.scev.function
    }

    fn header(&self, id: Loop) -> Block {
        self.function().cfg.loops().header(id)
    }

    fn facts(&self, id: Loop) -> LoopFacts {
        self.function().dfg.blocks[self.header(id)].facts
    }

    fn size(&self, id: Loop) -> usize {
        size_of(&self.function().dfg, self.function().cfg.loops().blocks(id).iter().copied())
    }

    fn remark(&mut self, id: Loop, applied: bool, text: impl FnOnce() -> String) {
        if self.context.options.remarks {
            self.remarks.push((self.header(id), applied, text()));
        }
    }

    fn source(&self, id: Loop) -> Block {
        self.facts(id).source.unwrap_or(self.header(id))
    }

    /// Asks the vectorizer what it would do, and prepares for that wherever scalar code cannot do better.
    fn reserve_vector_loops(&mut self, root: Loop) {
        let loops = self.function().cfg.loops();
        // Nothing here would change a long loop that stands alone.
        let is_alone =
            loops.is_innermost(root) && self.latch_trips(root).is_none_or(|trips| trips > LOCAL_ARRAY_LIMITS.0);
        if is_alone || self.reserved.unjammed.contains(&self.source(root)) {
            return;
        }
        for advice in vector::advise(&mut self.scev, &mut self.alias, self.context, root) {
            let Some(id) = loops.loop_with_header(advice.vector_loop) else { continue };
            let speed = advice.scalar_cycles / advice.cycles;
            let rival = if loops.is_innermost(id) { loops.parent(id) } else { Some(id) };
            if speed < SURE_SPEED
                && rival.and_then(|rival| self.best_jam(rival, 1.0)).is_some_and(|best| best.speed > speed)
            {
                continue;
            }
            let inside = loops.blocks(id).iter().filter_map(|&block| loops.loop_with_header(block));
            let related: Vec<Block> = loops.ancestors(id).chain(inside).map(|each| self.source(each)).collect();
            self.reserved.unjammed.extend(related);
            self.reserved.vector_loops.insert(self.source(id));
            if let Some((outer, factor)) =
                advice.jam.and_then(|(header, factor)| Some((loops.loop_with_header(header)?, factor)))
            {
                self.reserved.jams.insert(self.source(outer), factor);
            }
        }
    }

    fn may_jam(&self, id: Loop) -> bool {
        let facts = self.facts(id);
        facts.jam == Request::Unspecified
            && facts.role == LoopRole::Main
            && !self.reserved.unjammed.contains(&self.source(id))
    }

    fn plan_all(&mut self) {
        let loops = self.function().cfg.loops();
        // Loops that change in this round, or hold one that does.
        let mut is_busy = SecondaryMap::<Loop, bool>::new();
        for id in loops.iter().rev() {
            is_busy[id] = is_busy[id] || self.unroll(id) || self.phase == Phase::Nests && self.jam_as_asked(id);
            if let Some(parent) = loops.parent(id) {
                is_busy[parent] |= is_busy[id];
            }
        }
        if !wants_speed(self.function(), self.context) {
            return;
        }
        let mut pending: Vec<(Loop, f32)> = loops.roots().map(|root| (root, 1.0)).collect();
        while let Some((id, heat)) = pending.pop() {
            let facts = self.facts(id);
            let heat = if facts.role == LoopRole::Remainder { REMAINDER_HEAT } else { heat };
            let is_due = match self.phase {
                Phase::Nests => !loops.is_innermost(id) && self.may_jam(id),
                Phase::Innermost => self.may_unroll(id) && self.may_gain_from_unrolling(id),
            };
            let is_planned = is_due && !is_busy[id] && self.plan_nest(id, heat);
            if !is_planned && facts.role != LoopRole::Fallback && !self.changes_loop(id) {
                pending.extend(loops.children(id).iter().map(|&child| (child, heat)));
            }
        }
    }

    fn may_unroll(&self, id: Loop) -> bool {
        let facts = self.facts(id);
        facts.unroll == Request::Unspecified
            && facts.role == LoopRole::Main
            && self.function().cfg.loops().blocks(id).len() == 1
    }

    /// The pipeliner fills a last packet by itself. What is left to gain is in the shortest loops, in sums of floats
    /// and in wide accesses.
    fn may_gain_from_unrolling(&self, id: Loop) -> bool {
        let (dfg, wide) = (&self.function().dfg, self.context.target.widest_access());
        let invites = |&value: &Value| is_half(dfg, value, wide) || dfg[value].flags.contains(Flags::REASSOCIATE);
        self.size(id) <= TINY_SIZE || dfg.insts(self.header(id)).iter().any(invites)
    }

    /// Whether a pragma has this loop change in this round.
    fn changes_loop(&self, id: Loop) -> bool {
        let facts = self.facts(id);
        self.phase == Phase::Nests
            && (self.forced_factor(id).is_some() || !matches!(facts.unroll, Request::Unspecified | Request::Never))
    }

    /// Drops a pragma that cannot be honoured.
    fn refuse(&mut self, id: Loop, facts: LoopFacts, pragma: &str, reason: &str) -> bool {
        self.remark(id, false, || format!("the request to {pragma} it cannot be honoured: {reason}"));
        self.settled.push((self.header(id), facts));
        true
    }

    /// Plans the unrolling that a pragma asks for, and that of short loops. Returns whether the loop is busy.
    fn unroll(&mut self, id: Loop) -> bool {
        let (function, facts) = (self.function(), self.facts(id));
        let is_single = function.cfg.loops().blocks(id).len() == 1;
        if facts.unroll == Request::Never
            || facts.unroll == Request::Unspecified && !function.cfg.loops().is_innermost(id)
        {
            return false;
        }
        let (trips, size) = (self.latch_trips(id), self.size(id).max(1));
        let factor = match facts.unroll {
            Request::Unspecified => trips.filter(|&trips| self.is_short(id, trips, size)),
            Request::Full => trips,
            Request::Count(count) => Some(trips.map_or(count, |trips| trips.min(count))),
            _ => Some(trips.filter(|&trips| trips as usize * size <= NEST_LIMIT).unwrap_or(DEFAULT_FACTOR)),
        };
        let refused = LoopFacts { unroll: Request::Never, ..facts };
        let (factor, shape) = match (factor, facts.unroll) {
            (None, Request::Unspecified) => return false,
            (None, _) => return self.refuse(id, refused, "unroll", "its trip count is not a constant"),
            (Some(factor), _) if factor as usize * size > PRAGMA_LIMIT => {
                return self.refuse(id, refused, "unroll", "it would be too large");
            }
            (Some(factor), _) => (factor.max(1), Shape::of(function, id)),
        };
        let Some(shape) = shape else { return self.refuse(id, refused, "unroll", "it cannot be copied") };
        if Some(factor) == trips {
            self.remark(id, true, || format!("its {factor} trips were unrolled fully"));
            self.changes.push(Change::UnrollFully(shape, factor));
            return true;
        }
        if is_single && self.phase == Phase::Nests {
            return false;
        }
        self.remark(id, true, || format!("it was unrolled {factor} times, as asked"));
        let jam = (is_single && factor > 1).then(|| self.jam(id, factor, false).ok()).flatten();
        self.changes.push(jam.map_or(Change::Unroll(shape, factor), Change::Jam));
        true
    }

    /// The constant number of trips after which the latch leaves.
    fn latch_trips(&mut self, id: Loop) -> Option<u32> {
        let (count, latch) = (self.scev.count(id), self.function().cfg.latch(id)?);
        let mut tests = count.exits.iter().filter(|exit| exit.exiting == latch);
        let backedges = tests.next().filter(|_| tests.next().is_none())?.certain()?;
        u32::try_from(hexweave_mir::ir::zero_extend(backedges.as_constant()?, backedges.bits())).ok()?.checked_add(1)
    }

    fn is_short(&mut self, id: Loop, trips: u32, size: usize) -> bool {
        let Function { cfg, dfg, .. } = self.function();
        let mut insts = cfg.loops().blocks(id).iter().flat_map(|&block| dfg.insts(block));
        let calls = insts.clone().any(|&value| matches!(dfg[value].op, Op::Call(_)));
        let mut is_local = |&value: &Value| {
            let address = dfg[value].op.access().map(|_| self.scev.address(value));
            let is_slot = |base: Value| {
                matches!(dfg[base].op, Op::Alloca { .. })
                    && dfg.as_const(dfg[base].args[0]).is_some_and(|bytes| bytes <= 64)
            };
            address.is_some_and(|address| {
                address.base().is_some_and(is_slot) && address.has_trip_of(cfg.loops().header(id))
            })
        };
        let (most_trips, most_size) = match insts.any(&mut is_local) {
            true => LOCAL_ARRAY_LIMITS,
            false => FULL_LIMITS[usize::from(cfg.loops().parent(id).is_some() && !calls)],
        };
        let is_worth = wants_speed(self.function(), self.context)
            && (self.facts(id).role == LoopRole::Main
                || self.facts(id).role == LoopRole::Remainder && trips <= FULL_LIMITS[0].0)
            && !self.reserved.vector_loops.contains(&self.source(id));
        trips == 1 || is_worth && trips <= most_trips && trips as usize * size <= most_size
    }

    fn forced_factor(&self, id: Loop) -> Option<u32> {
        let (loops, facts) = (self.function().cfg.loops(), self.facts(id));
        match facts.jam {
            _ if loops.is_innermost(id) => None,
            Request::Count(count) => Some(count),
            Request::Always | Request::Full => Some(DEFAULT_FACTOR),
            Request::Never => None,
            Request::Unspecified => {
                let is_lowest = loops.children(id).iter().all(|&child| loops.is_innermost(child));
                let forced = self.context.options.jam_count.filter(|_| is_lowest);
                forced
                    .or_else(|| self.reserved.jams.get(&self.source(id)).copied())
                    .filter(|_| facts.role == LoopRole::Main)
            }
        }
    }

    /// Plans the jam that a pragma or an option asks for. Returns whether the loop is busy.
    fn jam_as_asked(&mut self, id: Loop) -> bool {
        let Some(factor) = self.forced_factor(id) else { return false };
        let refused = LoopFacts { jam: Request::Never, ..self.facts(id) };
        let jam = match factor {
            0 | 1 => Err("its factor is 1".to_owned()),
            _ if factor as usize * self.size(id) > PRAGMA_LIMIT => Err("it would be too large".to_owned()),
            _ => self.jam(id, factor, false),
        };
        match jam {
            Ok(jam) => {
                self.remark(id, true, || format!("it was unrolled {factor} times and jammed"));
                self.changes.push(Change::Jam(jam));
                true
            }
            Err(reason) => self.refuse(id, refused, "unroll and jam", &reason),
        }
    }

    fn jam(&mut self, id: Loop, factor: u32, splits: bool) -> Result<Jam<'a>, String> {
        let uses = &self.uses;
        let lanes = Lanes::new(&mut self.scev, &mut self.alias, &|value| uses[value], id, splits)?;
        let check = match lanes.shape.blocks.len() {
            1 => Check::default(),
            _ => {
                let accesses = LoopAccesses::new(&mut self.scev, &mut self.alias, id);
                accesses.lock_step(factor, LockStep::Jam).map_err(|conflict| conflict.to_string())?
            }
        };
        Ok(Jam {
            lanes,
            factor,
            check,
            widening: Widening::default(),
            is_exact: self.scev.trip_multiple(id).is_multiple_of(factor.into()),
        })
    }

    /// The ways to jam a nest, each with the position of its outermost jammed loop.
    fn candidates(&self, nest: &Nest) -> Vec<(usize, Factors)> {
        let (loops, members) = (self.function().cfg.loops(), nest.loops().collect::<Vec<_>>());
        let is_open = |index: usize| match (self.phase, members[index].0) {
            (Phase::Nests, id) => !loops.is_innermost(id) && self.may_jam(id),
            (Phase::Innermost, id) => self.may_unroll(id),
        };
        let with = |mut factors: Factors, index: usize, factor| {
            factors[index] = factor;
            factors
        };
        let mut found = Vec::new();
        for index in (0..members.len()).filter(|&index| is_open(index)) {
            let factors =
                FACTORS.into_iter().filter(|&factor| factor.is_power_of_two() || nest.is_multiple_of(index, factor));
            found.extend(factors.map(|factor| (index, with(ROLLED, index, factor))));
            if let Some(parent) = members[index].1.filter(|&parent| is_open(parent)) {
                found.extend(TILES.map(|[outer, inner]| (parent, with(with(ROLLED, parent, outer), index, inner))));
            }
        }
        found
    }

    /// Returns whether the nest was weighed as a whole.
    fn plan_nest(&mut self, root: Loop, heat: f32) -> bool {
        let Some(nest) = self.measure(root) else { return false };
        if self.phase == Phase::Nests && self.interchange(&nest) {
            return true;
        }
        let widened = if self.phase == Phase::Innermost { self.widened(&nest, root, heat) } else { None };
        let best = self.best_jam_of(&nest, heat).into_iter().chain(widened).max_by(|a, b| a.gain.total_cmp(&b.gain));
        if let Some(Choice { id, jam, speed, .. }) = best {
            let factor = jam.factor;
            let verb = match self.phase {
                Phase::Nests => " and jammed",
                _ if jam.widening.pairs.is_empty() => "",
                _ => " with wide accesses where they are aligned",
            };
            self.remark(id, true, || format!("it was unrolled {factor} times{verb}, for an estimated {speed:.1}x"));
            self.changes.push(Change::Jam(jam));
        }
        true
    }

    /// The best way to unroll a loop so that neighbouring words can be joined.
    fn widened(&mut self, nest: &Nest, id: Loop, heat: f32) -> Option<Choice<'a>> {
        let rolled = nest.price(ROLLED)?;
        let priced = WIDE_FACTORS.into_iter().filter_map(|factor| Some((factor, nest.price_widened(factor)?)));
        let (factor, price) = priced.min_by(|a, b| a.1.score(heat).total_cmp(&b.1.score(heat)))?;
        let gain = Some(rolled.score(heat) - price.score(heat)).filter(|&gain| gain > MARGIN)?;
        let mut factors = ROLLED;
        factors[0] = factor;
        let jam = self.jam(id, factor.into(), nest.should_split(0, factors)).ok()?;
        let check =
            LoopAccesses::new(&mut self.scev, &mut self.alias, id).lock_step(jam.factor, LockStep::LoadsFirst).ok()?;
        let widening = Widening::new(&mut self.scev, id, jam.factor, self.context.target.widest_access());
        let speed = rolled.long_cycles() / price.long_cycles();
        (!widening.pairs.is_empty()).then(|| Choice { id, jam: Jam { check, widening, ..jam }, speed, gain })
    }

    fn measure(&mut self, root: Loop) -> Option<Nest<'f>> {
        (self.size(root) <= NEST_LIMIT).then(|| Nest::new(&mut self.scev, self.context, &self.uses, root))?
    }

    fn best_jam(&mut self, root: Loop, heat: f32) -> Option<Choice<'a>> {
        let nest = self.measure(root)?;
        self.best_jam_of(&nest, heat)
    }

    /// The outermost jam of the cheapest legal plan.
    fn best_jam_of(&mut self, nest: &Nest, heat: f32) -> Option<Choice<'a>> {
        let rolled = nest.price(ROLLED)?;
        let ids: Vec<Loop> = nest.loops().map(|(id, _)| id).collect();
        let gain = |price: Price| rolled.score(heat) - price.score(heat);
        let priced = self
            .candidates(nest)
            .into_iter()
            .filter_map(|(index, factors)| Some((index, factors, nest.price(factors)?)));
        let mut priced: Vec<_> = priced.filter(|&(.., price)| gain(price) > MARGIN).collect();
        priced.sort_by(|a, b| gain(b.2).total_cmp(&gain(a.2)));
        if priced.is_empty() && self.phase == Phase::Nests {
            self.remark(ids[0], false, || "no unroll-and-jam would pay for its code and registers".into());
        }
        // The factors from which each loop is known not to jam.
        let mut barred = ROLLED.map(|_| u8::MAX);
        for (index, factors, price) in priced {
            if factors.iter().zip(&barred).any(|(factor, barred)| factor >= barred) {
                continue;
            }
            let splits = self.phase == Phase::Innermost && nest.should_split(index, factors);
            let jammed = (index..ids.len()).rev().filter(|&inner| factors[inner] > 1);
            let jams = jammed
                .map(|inner| self.jam(ids[inner], factors[inner].into(), splits).map_err(|reason| (inner, reason)));
            match jams.collect::<Result<Vec<_>, _>>().map(|mut jams| jams.pop()) {
                Ok(Some(jam)) if index > 0 || gain(price.with_cycles_added(jam.check.cost() as f32 / 2.0)) > MARGIN => {
                    return Some(Choice {
                        id: ids[index],
                        jam,
                        speed: rolled.long_cycles() / price.long_cycles(),
                        gain: gain(price),
                    });
                }
                Ok(_) => {}
                Err((inner, reason)) => {
                    barred[inner] = factors[inner];
                    self.remark(ids[inner], false, || format!("it cannot be unrolled and jammed: {reason}"));
                }
            }
        }
        None
    }

    /// Exchanges a loop that waits on its own stores with the loop around it, if that has no such dependence.
    fn interchange(&mut self, nest: &Nest) -> bool {
        let before = self.changes.len();
        let members: Vec<_> = nest.loops().collect();
        for (index, &(inner, parent)) in members.iter().enumerate() {
            let is_innermost = self.function().cfg.loops().is_innermost(inner);
            let Some(outer) =
                parent.map(|parent| members[parent].0).filter(|_| is_innermost && nest.is_bound_by_recurrence(index))
            else {
                continue;
            };
            let uses = &self.uses;
            let Some(interchange) = Interchange::new(&mut self.scev, &|value| uses[value], outer) else { continue };
            let accesses = LoopAccesses::new(&mut self.scev, &mut self.alias, outer);
            let is_parallel = self.may_jam(outer) && accesses.lock_step(2, LockStep::Vector).is_ok();
            if let Some(check) = accesses.interchange(inner).ok().filter(|_| is_parallel) {
                self.remark(outer, true, || "it changed places with the loop inside it, to free a recurrence".into());
                self.changes.push(Change::Interchange(interchange, self.header(outer), check));
            }
        }
        self.changes.len() > before
    }
}
