//! Moves a branch whose condition a loop never changes out of that loop, by making a copy for each outcome.
//!
//! The commonest is the test that skips an inner loop of no trips. It is done where the code that both copies need
//! is small. Copies that are left with nothing to do are deleted, as are other counted loops without an effect.

use cranelift_entity::SecondaryMap;
use hexweave_mir::cfg::{Block, Loop};
use hexweave_mir::context::Context;
use hexweave_mir::diagnostic::Diagnostic;
use hexweave_mir::ir::{Dfg, Function, IntPredicate, Op, Type, Value};
use hexweave_mir::loop_facts::{LoopRole, Request, Topic};
use rustc_hash::FxHashSet;

use super::clone::fork_loop;
use super::shape::{Shape, decide_latch, size_of, tidy, trips, wants_speed};
use crate::analysis::scev::{Arena, Scev};
use crate::scalar::canonical_loops::close_loops;
use crate::scalar::hoist;

/// Each round takes one condition out of each nest.
const ROUNDS: usize = 3;
/// The most instructions that one condition may duplicate.
const SHARED_LIMIT: usize = 100;
/// How many conditions of one loop are weighed.
const CONDITION_LIMIT: usize = 4;
/// The most instructions of a copy that only skips the real work, beside those that both copies have.
const SKIP_SIZE: usize = 2;

struct Plan {
    shape: Shape,
    /// A block that branches on the condition.
    branch: Block,
    /// For each outcome, true first, whether it only skips work.
    skips: [bool; 2],
}

pub fn run(function: &mut Function, context: &Context) -> Result<(), Diagnostic> {
    if function.cfg.loops().is_empty() {
        return Ok(());
    }
    for _ in 0..if wants_speed(function, context) { ROUNDS } else { 0 } {
        let plans = plan_all(function);
        if plans.is_empty() {
            break;
        }
        close_loops(function);
        plans.iter().for_each(|plan| apply(function, context, plan));
        tidy(function, context)?;
        // What stood behind the branch now runs on every trip.
        hoist::run(function, context)?;
    }
    if delete_idle_loops(function) { tidy(function, context) } else { Ok(()) }
}

/// The outermost loops that have a condition worth taking out.
fn plan_all(function: &Function) -> Vec<Plan> {
    let (loops, mut plans) = (function.cfg.loops(), Vec::new());
    let mut pending: Vec<Loop> = loops.roots().collect();
    while let Some(id) = pending.pop() {
        if function.dfg.blocks[loops.header(id)].facts.role != LoopRole::Fallback {
            match plan(function, id) {
                Some(plan) => plans.push(plan),
                None => pending.extend(loops.children(id)),
            }
        }
    }
    plans
}

fn condition_of(function: &Function, block: Block) -> Option<Value> {
    let branch = &function.dfg[function.dfg.terminator(block)];
    (branch.op == Op::Branch).then(|| branch.args[0])
}

fn plan(function: &Function, id: Loop) -> Option<Plan> {
    let (dfg, loops) = (&function.dfg, function.cfg.loops());
    let is_invariant = |&value: &Value| {
        !dfg[value].op.is_constant() && dfg.block_of(value).is_none_or(|home| !loops.contains(id, home))
    };
    let tests =
        loops.blocks(id).iter().filter_map(|&block| Some((block, condition_of(function, block).filter(is_invariant)?)));
    tests.take(CONDITION_LIMIT).find_map(|(branch, condition)| {
        let sides = [true, false].map(|outcome| reached(function, id, condition, outcome));
        let shared = size_of(dfg, sides[0].intersection(&sides[1]).copied());
        let has_shared_loop = sides[0].intersection(&sides[1]).any(|&block| {
            loops.loop_with_header(block).is_some_and(|inner| {
                loops.is_innermost(inner) && inner != id && dfg.blocks[block].facts.role != LoopRole::Remainder
            })
        });
        if shared > SHARED_LIMIT || has_shared_loop {
            return None;
        }
        let nests =
            sides.each_ref().map(|side| loops.children(id).iter().any(|&child| side.contains(&loops.header(child))));
        let own = sides.map(|side| size_of(dfg, side) - shared);
        let is_idle = |side: usize| own[side] <= SKIP_SIZE && own[1 - side] > SKIP_SIZE && !loops.is_innermost(id);
        let skips =
            [0, 1].map(|side| is_idle(side) || is_count_test(dfg, condition) && !nests[side] && nests[1 - side]);
        Some(Plan { shape: Shape::of(function, id)?, branch, skips })
    })
}

/// Whether a condition looks like the test that skips a loop of no trips.
fn is_count_test(dfg: &Dfg, condition: Value) -> bool {
    let inst = &dfg[condition];
    matches!(inst.op, Op::ICmp(IntPredicate::Sgt | IntPredicate::Slt))
        && matches!(dfg.as_const(inst.args[1]), Some(0 | 1))
}

/// The blocks of a loop that can run when a condition has one outcome.
fn reached(function: &Function, id: Loop, condition: Value, outcome: bool) -> FxHashSet<Block> {
    let (cfg, loops) = (&function.cfg, function.cfg.loops());
    let (mut seen, mut pending) = (FxHashSet::default(), vec![loops.header(id)]);
    while let Some(block) = pending.pop() {
        if loops.contains(id, block) && seen.insert(block) {
            match condition_of(function, block) == Some(condition) {
                true => pending.push(cfg.succs(block)[usize::from(!outcome)]),
                false => pending.extend(cfg.succs(block)),
            }
        }
    }
    seen
}

fn apply(function: &mut Function, context: &Context, plan: &Plan) {
    let (blocks, preheader) = (&plan.shape.blocks, plan.shape.preheader(function));
    let Some(condition) = condition_of(function, plan.branch) else { return };
    let twin = fork_loop(function, preheader, blocks, condition);
    function.dfg.blocks[preheader].first_successor_percent = match plan.skips {
        [true, _] => Some(1),
        [_, true] => Some(99),
        _ => None,
    };
    for &original in blocks {
        for (block, outcome, skips) in [(original, 1, plan.skips[0]), (twin.block(original), 0, plan.skips[1])] {
            let decided = function.dfg.int(Type::I1, outcome);
            for index in 0..function.dfg.insts(block).len() {
                let inst = function.dfg.insts(block)[index];
                function.dfg[inst].args.iter_mut().filter(|arg| **arg == condition).for_each(|arg| *arg = decided);
            }
            if skips {
                let facts = &mut function.dfg.blocks[block].facts;
                (facts.role, facts.vectorize) = (LoopRole::Fallback, Request::Never);
            }
        }
    }
    if context.options.remarks {
        function.remark(blocks[0], Topic::Plan, true, "a test that it never changes was moved in front of it".into());
    }
}

/// Makes each counted loop that has no effect and no result run once, which leaves only dead code.
fn delete_idle_loops(function: &mut Function) -> bool {
    let (dfg, loops) = (&function.dfg, function.cfg.loops());
    let mut is_needed = SecondaryMap::<Loop, bool>::new();
    for &block in function.cfg.blocks() {
        for &value in dfg.insts(block) {
            if let Some(id) =
                loops.loop_of(block).filter(|_| !dfg[value].op.is_terminator() && dfg.has_side_effects(value))
            {
                is_needed[id] = true;
            }
            for id in dfg[value].args.iter().filter_map(|&arg| loops.loop_of(dfg.block_of(arg)?)) {
                let left = loops.ancestors(id).take_while(|&around| !loops.contains(around, block));
                left.for_each(|around| is_needed[around] = true);
            }
        }
    }
    let (arena, mut idle) = (Arena::new(), Vec::new());
    let mut scev = Scev::new(function, &arena);
    let mut has_effect = SecondaryMap::<Loop, bool>::new();
    for id in loops.iter().rev() {
        let has_busy_child = loops.children(id).iter().any(|&child| has_effect[child]);
        has_effect[id] = is_needed[id] || has_busy_child || trips(&mut scev, id).is_none();
        idle.extend(function.cfg.latch(id).filter(|_| !has_effect[id]).map(|latch| (latch, loops.header(id))));
    }
    idle.iter().for_each(|&(latch, header)| decide_latch(function, latch, header, false));
    !idle.is_empty()
}
