//! Unroll-and-jam: runs several trips of a loop, the lanes, side by side through one copy of its control flow.
//!
//! ```text
//! preheader ── groups > 0 ──► jammed loop ──► between ── rest > 0 ──► original loop ──► exit
//!     └───────────────────────────────────────► ┘ └──────────────────────────────────────► ┘
//! ```
//!
//! Each block holds the instructions of lane 0, then those of lane 1 and so on. A value that is the same in all
//! lanes is computed once. Any depth of inner loops comes along, and for a loop of one block this is plain unrolling.
//! The original loop runs the trips that are left, and all of them if a run-time check fails.

mod lanes;

use hexweave_mir::cfg::Block;
use hexweave_mir::ir::{Args, BinaryOp, BlockData, Builder, Dfg, Flags, Function, Inst, IntPredicate, Op, Type, Value};
use hexweave_mir::loop_facts::{LoopFacts, LoopRole, Request};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use lanes::Carried;
pub use lanes::{Lanes, accumulation};

use super::clone::edge_args;
use super::shape::{count_down, decide_latch};
use super::version::{emit_check, mark_scopes};
use super::widen::{self, Widening};
use crate::analysis::scev::Expander;
use crate::analysis::scop::Check;

pub struct Jam<'a> {
    pub lanes: Lanes<'a>,
    pub factor: u32,
    pub check: Check<'a>,
    pub widening: Widening<'a>,
    /// The factor is known to divide the trip count.
    pub is_exact: bool,
}

impl Jam<'_> {
    /// Whether a run-time test may send all trips to the original loop.
    fn is_checked(&self) -> bool {
        !self.check.is_empty() || !self.lanes.conditions.is_empty() || !self.widening.multiples.is_empty()
    }
}

/// The copies made so far.
struct Copies<'j, 'a> {
    jam: &'j Jam<'a>,
    varying: FxHashSet<Value>,
    blocks: FxHashMap<Block, Block>,
    values: FxHashMap<(Value, u32), Value>,
    /// The next value of each phi that a lane takes from the lane before.
    chained: FxHashMap<Value, Value>,
    /// The values of a triangular loop after the trips that a lane has beyond the others.
    finals: FxHashMap<(Value, u32), Value>,
}

/// A jam whose counts, steps and check stand as instructions in the preheader.
pub struct Prepared<'j, 'a> {
    jam: &'j Jam<'a>,
    trips: Value,
    groups: Value,
    has_group: Value,
    /// For each phi of the header that has one.
    steps: Vec<Option<Value>>,
}

pub fn prepare<'j, 'a>(function: &mut Function, jam: &'j Jam<'a>) -> Prepared<'j, 'a> {
    let (preheader, factor, mut expander) =
        (jam.lanes.shape.preheader(function), i64::from(jam.factor), Expander::new());
    let mut passes = jam.is_checked().then(|| emit_check(function, &mut expander, preheader, &jam.check));
    for &condition in &jam.lanes.conditions {
        let holds = expander.expand_condition(function, preheader, condition);
        passes =
            passes.map(|passes| Builder::at_end(&mut function.dfg, preheader).binary(BinaryOp::And, passes, holds));
    }
    let multiples: Args =
        jam.widening.multiples.iter().map(|&number| expander.expand(function, preheader, number)).collect();
    let mut builder = Builder::at_end(&mut function.dfg, preheader);
    if let Some(all) = multiples.into_iter().reduce(|a, b| builder.binary(BinaryOp::Or, a, b)) {
        let low_bits = builder.binary_const(BinaryOp::And, all, i64::from(jam.widening.bytes) - 1);
        let is_aligned = builder.compare_const(IntPredicate::Eq, low_bits, 0);
        passes = passes.map(|passes| builder.binary(BinaryOp::And, passes, is_aligned));
    }
    // Each value gets an instruction of its own, whose argument can be changed when the loops are closed.
    let mut expand = |expr| {
        let value = expander.expand(function, preheader, expr);
        let mut builder = Builder::at_end(&mut function.dfg, preheader);
        if builder.dfg.block_of(value).is_some() { builder.binary_const(BinaryOp::Add, value, 0) } else { value }
    };
    let step =
        |(_, way): &(Value, Carried<'a>)| if let Carried::Induction(found) = way { Some(found.step) } else { None };
    let steps = jam.lanes.carried.iter().map(|carried| step(carried).map(&mut expand)).collect();
    let count = jam.lanes.trips;
    let (trips, groups) = (expand(count), expand(count.binary(BinaryOp::UDiv, count.constant(factor))));
    let mut builder = Builder::at_end(&mut function.dfg, preheader);
    let mut has_group = builder.compare_const(IntPredicate::Uge, trips, factor);
    if let Some(passes) = passes {
        has_group = builder.binary(BinaryOp::And, has_group, passes);
    }
    Prepared { jam, trips, groups, has_group, steps }
}

impl Prepared<'_, '_> {
    /// Jams the loop, which must be closed by now.
    pub fn apply(self, function: &mut Function) {
        let Self { jam, trips, groups, has_group, steps } = self;
        let (shape, factor) = (&jam.lanes.shape, i64::from(jam.factor));
        let (header, preheader, exit) = (shape.header(), shape.preheader(function), shape.exit(function));
        let (starts, results) = (edge_args(function, preheader, header), edge_args(function, shape.latch, exit));
        function.reopen(preheader);

        let [entry, joined, between, rest_entry] = [(); 4].map(|()| function.cfg.add_block());
        let mut copies = Copies::new(function, jam);
        copies.build(function, entry, &starts, &steps, joined);
        let (wide_header, wide_latch) = (copies.blocks[&header], copies.blocks[&shape.latch]);
        count_down(function, wide_header, wide_latch, groups);
        let finals = copies.finish(function, joined);
        let last = |value: Value| finals.get(&value).copied().unwrap_or_else(|| copies.get(value, jam.factor - 1));
        let nexts: Args = edge_args(function, shape.latch, header).into_iter().map(last).collect();
        let wide_results: Args = results.into_iter().map(last).collect();

        let always = function.dfg.int(Type::I1, 1);
        let is_whole = jam.is_exact && !jam.is_checked();
        function.branch(preheader, if is_whole { always } else { has_group }, entry, between);
        function.jump(joined, between);
        let none = function.dfg.int(Type::I32, 0);
        let in_groups = Builder::at_end(&mut function.dfg, if jam.is_checked() { joined } else { preheader })
            .binary_const(BinaryOp::Mul, groups, factor);
        let mut builder = Builder::at_end(&mut function.dfg, between);
        builder.loc = builder.dfg[builder.dfg.terminator(preheader)].loc;
        let mut merge = |skipped: Option<Value>, value: Value| {
            let ty = builder.dfg.ty(value);
            let skipped = skipped.unwrap_or_else(|| builder.dfg.undef(ty));
            builder.emit(Op::Phi, ty, &[skipped, value])
        };
        let mut resumed: Args = starts.iter().zip(nexts).map(|(&start, next)| merge(Some(start), next)).collect();
        let wide_results: Args = wide_results.into_iter().map(|result| merge(None, result)).collect();
        let done = if jam.is_checked() { merge(Some(none), in_groups) } else { in_groups };
        let rest = match !jam.is_checked() && jam.factor.is_power_of_two() {
            true => builder.binary_const(BinaryOp::And, trips, factor - 1),
            false => builder.binary(BinaryOp::Sub, trips, done),
        };
        let has_rest =
            if is_whole { builder.int(Type::I1, 0) } else { builder.compare_const(IntPredicate::Ne, rest, 0) };
        function.branch(between, has_rest, rest_entry, exit);
        function.push_phi_args(exit, &wide_results);

        // In closed form, later passes see how the remainder's addresses relate to one another.
        let mut builder = Builder::at_end(&mut function.dfg, rest_entry);
        for ((resumed, &start), step) in resumed.iter_mut().zip(&starts).zip(steps) {
            if let Some(step) = step {
                let done = builder.resize(done, builder.dfg.ty(step).bits(), false);
                let distance = builder.binary(BinaryOp::Mul, step, done);
                *resumed = advance(&mut builder, start, distance, Flags::empty());
            }
        }
        function.jump(rest_entry, header);
        function.push_phi_args(header, &resumed);
        match jam.factor == 2 && !jam.is_checked() {
            true => decide_latch(function, shape.latch, header, false),
            false => count_down(function, header, shape.latch, rest),
        }
        set_facts(&mut function.dfg, jam, wide_header);
        let pairs = jam.widening.pairs.iter().map(|pair| pair.map(|(access, lane)| copies.get(access, lane)));
        widen::join(&mut function.dfg, wide_header, &pairs.collect::<Vec<_>>());
    }
}

fn set_facts(dfg: &mut Dfg, jam: &Jam, wide_header: Block) {
    let (shape, factor) = (&jam.lanes.shape, jam.factor);
    let facts = dfg.blocks[shape.header()].facts;
    let done = match shape.blocks.len() {
        1 => LoopFacts { unroll: Request::Never, min_trips: 1, ..facts },
        _ => LoopFacts { jam: Request::Never, min_trips: 1, ..facts },
    };
    let max_trips = Some((facts.max_trips.unwrap_or(u32::MAX) / factor).max(1));
    let source_iterations = dfg.blocks[wide_header].facts.source_iterations;
    dfg.blocks[wide_header].facts = LoopFacts { max_trips, source_iterations, ..done };
    let max_trips = if jam.is_checked() { facts.max_trips.or(Some(u32::MAX)) } else { Some(factor - 1) };
    dfg.blocks[shape.header()].facts = LoopFacts { role: LoopRole::Remainder, max_trips, ..done };
}

fn advance(builder: &mut Builder, value: Value, step: Value, flags: Flags) -> Value {
    let ty = builder.dfg.ty(value);
    builder.emit_with(if ty.is_ptr() { Op::PtrAdd(1) } else { Op::Binary(BinaryOp::Add) }, ty, &[value, step], flags)
}

/// What an accumulator other than the first starts with.
fn identity(dfg: &mut Dfg, operation: BinaryOp, start: Value) -> Value {
    let ty = dfg.ty(start);
    match operation {
        BinaryOp::Add | BinaryOp::Xor => dfg.int(ty, 0),
        BinaryOp::FAdd => dfg.int(ty, 1 << (ty.bits() - 1)),
        _ => start,
    }
}

impl<'j, 'a> Copies<'j, 'a> {
    fn new(function: &mut Function, jam: &'j Jam<'a>) -> Self {
        let shape = &jam.lanes.shape;
        let chains = jam.lanes.carried.iter().filter(|(_, way)| matches!(way, Carried::Chain));
        let chained = chains.map(|&(phi, _)| (phi, function.incoming(phi, shape.latch))).collect();
        let blocks = shape.blocks.iter().map(|&block| (block, function.cfg.add_block())).collect();
        Self {
            jam,
            varying: jam.lanes.varying(function),
            blocks,
            values: FxHashMap::default(),
            chained,
            finals: FxHashMap::default(),
        }
    }

    /// A lane's copy of a value.
    fn get(&self, mut value: Value, mut lane: u32) -> Value {
        while let Some(&next) = self.chained.get(&value).filter(|_| lane > 0) {
            (value, lane) = (next, lane - 1);
        }
        *self.values.get(&(value, if self.varying.contains(&value) { lane } else { 0 })).unwrap_or(&value)
    }

    fn lanes_of(&self, value: Value) -> std::ops::Range<u32> {
        0..if self.varying.contains(&value) { self.jam.factor } else { 1 }
    }

    /// Makes the jammed loop, entered from `entry` and left to `exit`.
    fn build(&mut self, function: &mut Function, entry: Block, starts: &[Value], steps: &[Option<Value>], exit: Block) {
        let (jam, shape) = (self.jam, &self.jam.lanes.shape);
        let (header, wide_header) = (shape.header(), self.blocks[&shape.header()]);
        // What the check proves holds for the copies alone.
        let unchecked: Vec<(Value, Op)> =
            shape.insts(&function.dfg).map(|value| (value, function.dfg[value].op)).collect();
        if !jam.check.is_empty() {
            mark_scopes(function, &jam.check);
        }
        let header_phis = self.copy_header_phis(function, starts, steps);
        let mut leftovers = Vec::new();
        for &block in &shape.blocks {
            self.copy_block(&mut function.dfg, block);
            if let Some(&(_, grows)) = jam.lanes.triangles.iter().find(|triangle| triangle.0 == block) {
                leftovers.push(self.finish_triangle(function, block, grows));
            }
        }
        unchecked.into_iter().for_each(|(value, op)| function.dfg[value].op = op);

        let Function { cfg, dfg, .. } = function;
        for (phi, next, lane) in header_phis {
            dfg[phi].args.push(self.get(next, lane));
        }
        for &block in &shape.blocks {
            let copy = |block: &Block| self.blocks.get(block).copied().unwrap_or(exit);
            let mut preds: SmallVec<[Block; 4]> = cfg.preds(block).iter().map(copy).collect();
            if block == header {
                preds.insert(0, entry);
            } else {
                for phi in Args::from_slice(dfg.phis(block)) {
                    for lane in self.lanes_of(phi) {
                        let arg = |&arg: &Value| match self
                            .finals
                            .get(&(arg, lane))
                            .filter(|_| dfg.block_of(arg) != Some(block))
                        {
                            Some(&last) => last,
                            None => self.get(arg, lane),
                        };
                        dfg[self.get(phi, lane)].args = dfg[phi].args.iter().map(arg).collect();
                    }
                }
            }
            let succs: SmallVec<[Block; 4]> = cfg.succs(block).iter().map(copy).collect();
            cfg.set_edges(self.blocks[&block], &preds, &succs);
        }
        cfg.set_edges(entry, &[], &[wide_header]);
        cfg.set_edges(exit, &[self.blocks[&shape.latch]], &[]);
        let loc = dfg[dfg.terminator(header)].loc;
        dfg.append(entry, Inst { loc, ..Inst::new(Op::Jump, Type::Void, &[]) });
        for (inner, insts) in leftovers {
            let succs = function.cfg.succs(inner);
            let after = function.split_edge(inner, succs[usize::from(succs[0] == inner)]);
            let mut builder = Builder::at_end(&mut function.dfg, after);
            insts.into_iter().for_each(|value| _ = builder.keep(value));
        }
        for &(block, enters) in &jam.lanes.guards {
            let branch = function.dfg.terminator(self.blocks[&block]);
            function.dfg[branch].args[0] = function.dfg.int(Type::I1, enters.into());
        }
    }

    /// Has a triangular loop end with its shortest lane, and makes the trips that the others have left.
    /// Returns the jammed loop, and the instructions that are to follow it.
    fn finish_triangle(&mut self, function: &mut Function, block: Block, grows: bool) -> (Block, Vec<Value>) {
        let (copy, last) = (self.blocks[&block], self.jam.factor - 1);
        let back = function.cfg.pred_index(block, block);
        let dfg = &mut function.dfg;
        let (test, branch) = (dfg[dfg.terminator(block)].args[0], dfg.terminator(copy));
        dfg[branch].args[0] = self.get(test, if grows { 0 } else { last });
        let (insts, mut made) = (dfg.insts(block).to_vec(), Vec::new());
        let (phis, work) = insts[..insts.len() - 1].split_at(dfg.phis(block).len());
        let current = |copies: &Self, value, lane| {
            copies.finals.get(&(value, lane)).copied().unwrap_or_else(|| copies.get(value, lane))
        };
        for (lane, _) in
            (0..=last).flat_map(|lane| (0..if grows { lane } else { last - lane }).map(move |trip| (lane, trip)))
        {
            let nexts: Args = phis.iter().map(|&phi| current(self, dfg[phi].args[back], lane)).collect();
            self.finals.extend(phis.iter().map(|&phi| (phi, lane)).zip(nexts));
            for &value in work {
                let args = dfg[value].args.iter().map(|&arg| current(self, arg, lane)).collect();
                let mut inst = Inst { args, ..dfg[value].clone() };
                inst.flags -= Flags::NSW | Flags::NUW | Flags::DISJOINT;
                made.push(dfg.create(copy, inst));
                self.finals.extend(made.last().map(|&new| ((value, lane), new)));
            }
        }
        (copy, made)
    }

    /// Returns each new phi with the value, and the lane of it, that it still has to take from the latch.
    fn copy_header_phis(
        &mut self,
        function: &mut Function,
        starts: &[Value],
        steps: &[Option<Value>],
    ) -> Vec<(Value, Value, u32)> {
        let (jam, dfg) = (self.jam, &mut function.dfg);
        let (wide_header, mut unfinished) = (self.blocks[&jam.lanes.shape.header()], Vec::new());
        for (((phi, way), &start), &step) in jam.lanes.carried.iter().zip(starts).zip(steps) {
            // The edge from the preheader is gone, so the only argument left is that of the latch.
            let (ty, next) = (dfg.ty(*phi), dfg[*phi].args[0]);
            let mut value = dfg.add_phi(wide_header, ty, &[start]);
            self.values.insert((*phi, 0), value);
            unfinished.push((value, next, if matches!(way, Carried::Reduction(..)) { 0 } else { jam.factor - 1 }));
            let steps_itself =
                matches!(dfg[next].op, Op::Binary(BinaryOp::Add) | Op::PtrAdd(_)) && dfg[next].args[0] == *phi;
            let flags = if steps_itself { dfg[next].flags } else { Flags::empty() };
            for lane in 1..jam.factor {
                value = match (way, step) {
                    (Carried::Reduction(operation, _), _) => {
                        let start = identity(dfg, *operation, start);
                        let own = dfg.add_phi(wide_header, ty, &[start]);
                        unfinished.push((own, next, lane));
                        own
                    }
                    (_, Some(step)) => advance(&mut Builder::at_end(dfg, wide_header), value, step, flags),
                    _ => break,
                };
                self.values.insert((*phi, lane), value);
            }
        }
        unfinished
    }

    fn copy_block(&mut self, dfg: &mut Dfg, block: Block) {
        let (jam, copy) = (self.jam, self.blocks[&block]);
        let BlockData { mut facts, first_successor_percent, .. } = dfg.blocks[block];
        facts.source_iterations = facts.source_iterations.saturating_mul(jam.factor);
        (dfg.blocks[copy].facts, dfg.blocks[copy].first_successor_percent) = (facts, first_successor_percent);
        let (phi_count, insts) = (dfg.phis(block).len(), dfg.insts(block).to_vec());
        for &phi in insts[..phi_count].iter().filter(|_| block != jam.lanes.shape.header()) {
            for lane in self.lanes_of(phi) {
                self.values.insert((phi, lane), dfg.append(copy, dfg[phi].clone()));
            }
        }
        let (work, terminator) = insts[phi_count..].split_at(insts.len() - phi_count - 1);
        let in_lanes = (0..jam.factor).flat_map(|lane| work.iter().map(move |&value| (value, lane)));
        for (value, lane) in in_lanes.chain([(terminator[0], 0)]) {
            if self.lanes_of(value).contains(&lane) {
                let args = dfg[value].args.iter().map(|&arg| self.get(arg, lane)).collect();
                self.values.insert((value, lane), dfg.append(copy, Inst { args, ..dfg[value].clone() }));
            }
        }
    }

    /// Combines the accumulators in `block`. Returns each total by the value that it stands for.
    fn finish(&self, function: &mut Function, block: Block) -> FxHashMap<Value, Value> {
        let (mut totals, lanes) = (FxHashMap::default(), 0..self.jam.factor);
        for (phi, way) in &self.jam.lanes.carried {
            let Carried::Reduction(operation, updates) = way else { continue };
            let next = function.incoming(*phi, self.jam.lanes.shape.latch);
            // A partial sum may overflow where the whole does not.
            for update in updates.iter().flat_map(|&update| lanes.clone().map(move |lane| self.get(update, lane))) {
                function.dfg[update].flags -= Flags::NSW | Flags::NUW | Flags::DISJOINT;
            }
            let mut builder = Builder::at_end(&mut function.dfg, block);
            let parts = lanes.clone().map(|lane| self.get(next, lane));
            totals.extend(parts.reduce(|a, b| builder.binary(*operation, a, b)).map(|total| (next, total)));
        }
        totals
    }
}
