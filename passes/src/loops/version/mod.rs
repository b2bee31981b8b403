//! Loop versioning: one test before a nest chooses between a fast copy and a small fall-back.
//!
//! The fast copy keeps its blocks and values, and its accesses get the alias scopes that the test proves. A nest that
//! has a fall-back already gets no second one: a further test leads to the first.

mod emit;
pub mod hoisting;
mod preload;
pub mod streams;

pub use emit::{emit_check, mark_scopes};

use hexweave_mir::cfg::{Block, Loop};
use hexweave_mir::context::{Context, OptLevel};
use hexweave_mir::ir::{Flags, Function, Op};
use hexweave_mir::loop_facts::LoopRole;

use super::clone::{can_clone, fork_loop};
use crate::analysis::scev::Expander;
use crate::analysis::scop::Check;
use crate::scalar::canonical_loops::{canonicalize, close_loops};

/// Larger nests are not copied.
const MOST_INSTRUCTIONS: usize = 400;
/// How many blocks may lie between a nest and its earlier test.
const LOOK_BACK: usize = 4;

struct Versioning<'c, 'a> {
    check: &'c Check<'a>,
    preheader: Block,
    blocks: Vec<Block>,
    fallback: Option<Block>,
}

/// Puts each loop, named by its header, behind its check. The loops have preheaders, and none holds another.
/// All loops are left in canonical form.
pub fn version_loops(function: &mut Function, checks: Vec<(Block, Check)>) {
    let loops = function.cfg.loops();
    let plans = checks.iter().filter(|(_, check)| !check.is_empty()).map(|(header, check)| {
        let id = loops.loop_with_header(*header).expect("a header names a loop");
        let preheader = function.cfg.preheader(id).expect("the loop has a preheader");
        Versioning { check, preheader, blocks: loops.blocks(id).to_vec(), fallback: existing_fallback(function, id) }
    });
    let plans: Vec<_> = plans.collect();
    if plans.is_empty() {
        return;
    }
    let mut expander = Expander::new();
    // A check may need the trip number of an outer loop, and so the loop forest: emit all before any edge changes.
    let tests: Vec<_> =
        plans.iter().map(|plan| emit_check(function, &mut expander, plan.preheader, plan.check)).collect();
    close_loops(function);
    for (plan, passes) in plans.iter().zip(tests) {
        match plan.fallback {
            Some(fallback) => {
                function.split_edge(plan.preheader, plan.blocks[0]);
                let jump = function.dfg.terminator(plan.preheader);
                (function.dfg[jump].op, function.dfg[jump].args) = (Op::Branch, smallvec::smallvec![passes]);
                function.cfg.add_edge(plan.preheader, fallback);
            }
            None => {
                let twin = fork_loop(function, plan.preheader, &plan.blocks, passes);
                plan.blocks
                    .iter()
                    .for_each(|&block| function.dfg.blocks[twin.block(block)].facts.role = LoopRole::Fallback);
            }
        }
        let branch = function.dfg.terminator(plan.preheader);
        function.dfg[branch].flags = Flags::HAS_FALLBACK;
        function.dfg.blocks[plan.preheader].first_successor_percent = Some(99);
        mark_scopes(function, plan.check);
    }
    canonicalize(function);
}

/// The preheader of the fall-back that a test just before this loop leads to.
fn existing_fallback(function: &Function, id: Loop) -> Option<Block> {
    let (cfg, dfg) = (&function.cfg, &function.dfg);
    let source = dfg.blocks[cfg.loops().header(id)].facts.source;
    let mut block = cfg.preheader(id)?;
    for _ in 0..LOOK_BACK {
        let is_quiet = dfg.insts(block).iter().all(|&inst| dfg[inst].op.is_terminator() || !dfg.has_side_effects(inst));
        let &[pred] = cfg.preds(block) else { return None };
        if !is_quiet {
            return None;
        }
        if dfg[dfg.terminator(pred)].flags.contains(Flags::HAS_FALLBACK)
            && let Some(&other) = cfg.succs(pred).iter().find(|&&succ| succ != block)
            && let &[header] = cfg.succs(other)
            && cfg.loops().loop_with_header(header).is_some()
            && (dfg.blocks[header].facts.role, dfg.blocks[header].facts.source) == (LoopRole::Fallback, source)
        {
            return dfg.phis(other).is_empty().then_some(other);
        }
        block = pred;
    }
    None
}

fn is_enabled(function: &Function, context: &Context) -> bool {
    context.options.opt_level == OptLevel::Speed
        && !function.attributes.optimize_for_size
        && !function.cfg.loops().is_empty()
}

/// Whether a nest is hot, has a store, and is small and plain enough to copy.
fn is_candidate(function: &Function, id: Loop) -> bool {
    let (dfg, blocks) = (&function.dfg, function.cfg.loops().blocks(id));
    let insts = || blocks.iter().flat_map(|&block| dfg.insts(block)).copied();
    let is_plain = |inst| match dfg[inst].op {
        Op::Call(call) => !dfg.calls[call].reads_memory && !dfg.has_side_effects(inst),
        Op::Alloca { .. } => false,
        op => op.is_terminator() || op.access().map_or(!dfg.has_side_effects(inst), |access| access.is_plain()),
    };
    insts().nth(MOST_INSTRUCTIONS).is_none()
        && insts().any(|inst| dfg[inst].op.is_store())
        && insts().all(is_plain)
        && blocks.iter().all(|&block| dfg.blocks[block].facts.role == LoopRole::Main)
        && can_clone(dfg, blocks)
        && function.cfg.preheader(id).is_some_and(|block| dfg[dfg.terminator(block)].op == Op::Jump)
}
