//! Hoists the invariant loads of each nest, and frees its accumulators in memory, behind one overlap check.
//!
//! The loads are first assumed invariant, which is often what gives the loops their trip counts. The check then shows
//! that no store of the nest so assumed reaches them. Accesses that are invariant only in an inner loop just get alias
//! scopes, for invariant motion and promotion to use. The outermost loop that allows it gets the check.
//! Loops must be in canonical form.

use hexweave_mir::cfg::{Block, Loop};
use hexweave_mir::context::Context;
use hexweave_mir::diagnostic::Diagnostic;
use hexweave_mir::ir::{Function, Value};
use hexweave_mir::loop_facts::Topic;
use rustc_hash::FxHashSet;

use super::preload::{Preload, preload};
use super::{is_candidate, is_enabled, version_loops};
use crate::analysis::alias::Alias;
use crate::analysis::scev::{Arena, Scev, is_analyzable};
use crate::analysis::scop::{Check, LoopAccesses, Stride};

/// Each round tries again without some loads, or one level further in.
const MOST_ROUNDS: usize = 6;
const MOST_COST: u32 = 64;
/// Up to this cost the check also separates what later transformations are likely to ask about.
const GENEROUS_COST: u32 = 48;
/// A single loop that is known to be shorter than this cannot repay a check.
const LEAST_TRIPS: u64 = 6;

struct Nest {
    header: Block,
    /// The loads that cannot be hoisted from it.
    varying: FxHashSet<Value>,
}

enum Verdict<'a> {
    Version(Check<'a>),
    /// These loads cannot be shown invariant.
    TryWithout(Vec<Value>),
    Leave,
}

pub fn run(function: &mut Function, context: &Context) -> Result<(), Diagnostic> {
    if !is_enabled(function, context) {
        return Ok(());
    }
    let mut nests = promising(function, function.cfg.loops().roots());
    for _ in 0..MOST_ROUNDS {
        if nests.is_empty() {
            break;
        }
        nests = round(function, context, nests);
    }
    Ok(())
}

/// The outermost loops, from `loops` inwards, that could be copied and have an access that stands still.
fn promising(function: &Function, loops: impl Iterator<Item = Loop>) -> Vec<Nest> {
    let (dfg, forest) = (&function.dfg, function.cfg.loops());
    let stands_still = |block: Block, inst: Value| {
        let home = || dfg.block_of(dfg[inst].args[0]);
        dfg[inst].op.access().is_some()
            && home().zip(forest.loop_of(block)).is_none_or(|(home, id)| !forest.contains(id, home))
    };
    let (mut pending, mut nests): (Vec<Loop>, _) = (loops.collect(), Vec::new());
    while let Some(id) = pending.pop() {
        if !is_candidate(function, id) {
            pending.extend(forest.children(id));
        } else if forest.blocks(id).iter().any(|&block| dfg.insts(block).iter().any(|&inst| stands_still(block, inst)))
        {
            nests.push(Nest { header: forest.header(id), varying: FxHashSet::default() });
        }
    }
    nests
}

/// Settles what it can, and returns the nests to try next.
fn round(function: &mut Function, context: &Context, mut nests: Vec<Nest>) -> Vec<Nest> {
    let loop_at = |function: &Function, header| function.cfg.loops().loop_with_header(header).expect("it heads a loop");
    let mut alias = Alias::new(function, context.module);
    let preloads: Vec<Preload> = nests
        .iter_mut()
        .map(|nest| preload(function, &mut alias, loop_at(function, nest.header), &mut nest.varying))
        .collect();

    let arena = Arena::new();
    let (mut checks, mut settled, mut next, mut unused) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for (mut nest, preload) in nests.into_iter().zip(preloads) {
        // What is assumed of one nest must not leak into the check of another.
        let mut scev = Scev::new(function, &arena);
        for &(inside, before) in preload.values.iter().filter(|pair| is_analyzable(function.dfg.ty(pair.0))) {
            let expr = scev.of(before);
            scev.assume(inside, expr);
        }
        let id = loop_at(function, nest.header);
        match judge(&mut scev, &mut alias, id, &preload) {
            Verdict::Version(check) => {
                settled.push((nest.header, !check.is_empty(), preload));
                checks.push((nest.header, check));
                continue;
            }
            Verdict::TryWithout(loads) => {
                nest.varying.extend(loads);
                next.push(nest);
            }
            Verdict::Leave => next.extend(promising(function, function.cfg.loops().children(id).iter().copied())),
        }
        unused.extend(preload.added);
    }
    unused.into_iter().for_each(|inst| function.dfg.remove(inst));
    function.dfg.apply_replacements();

    version_loops(function, checks);
    for (header, is_checked, preload) in settled {
        preload.values.iter().for_each(|&(inside, before)| function.dfg.replace(inside, before));
        if context.options.remarks {
            let text = match (preload.classes.len(), is_checked) {
                (0, _) => "a run-time overlap check lets values at invariant addresses stay in registers".to_owned(),
                (count, true) => format!("invariant loads are hoisted behind a run-time overlap check: {count}"),
                (count, false) => format!("invariant loads are hoisted under their conditions: {count}"),
            };
            function.remark(header, Topic::Versioning, true, text);
        }
    }
    function.dfg.apply_replacements();
    next
}

fn judge<'a>(scev: &mut Scev<'a, '_>, alias: &mut Alias, id: Loop, preload: &Preload) -> Verdict<'a> {
    let (cfg, loops) = (&scev.function.cfg, scev.function.cfg.loops());
    let mut accesses = LoopAccesses::new(scev, alias, id);
    if !preload.classes.is_empty() {
        accesses.distrust_ranges();
    }
    let (list, pairs) = (accesses.list(), accesses.aliasing_pairs());
    let pairs_of = |at: usize| pairs.iter().copied().filter(move |pair| pair.0 == at || pair.1 == at);
    let can_check = |pairs: &[(usize, usize)]| accesses.keep_apart(pairs, &[], 0).is_ok();

    let (mut required, mut refused) = (Vec::new(), Vec::new());
    for loads in &preload.classes {
        let members = (0..list.len()).filter(|&at| loads.contains(&list[at].inst));
        let threats: Vec<_> = members.flat_map(pairs_of).filter(|&(a, b)| !accesses.never_meet(a, b)).collect();
        if can_check(&threats) { required.extend(threats) } else { refused.extend(loads) }
    }
    if !refused.is_empty() {
        return Verdict::TryWithout(refused);
    }

    let stream = |at: usize| list[at].address.map(|address| address.stream);
    let mut frees_something = false;
    for (at, access) in list.iter().enumerate() {
        let is_hoisted = || preload.classes.iter().any(|loads| loads.contains(&access.inst));
        let ends = scev.function.dfg.block_of(access.inst).zip(cfg.latch(access.innermost));
        let runs_always = ends.is_some_and(|(block, latch)| cfg.dominators().dominates(block, latch));
        if accesses.stride(access, access.innermost) != Stride::Bytes(0) || !runs_always || is_hoisted() {
            continue;
        }
        let is_near = |at: usize| loops.encloses(access.innermost, list[at].innermost);
        let blockers: Vec<_> =
            pairs_of(at).filter(|&(a, b)| is_near(a) && is_near(b) && stream(a) != stream(b)).collect();
        if !blockers.is_empty() && blockers.iter().all(|&(a, b)| !accesses.share_object(a, b)) && can_check(&blockers) {
            required.extend(blockers);
            frees_something = true;
        }
    }
    if preload.classes.is_empty() && !frees_something {
        return Verdict::Leave;
    }

    // Streams that move alike are left to a later check, which can let them be one and the same.
    let moves_alike = |a: usize, b: usize| {
        loops.ancestors(list[a].innermost).all(|id| accesses.stride(&list[a], id) == accesses.stride(&list[b], id))
    };
    let is_useful =
        |&(a, b): &(usize, usize)| !required.is_empty() && !accesses.share_object(a, b) && !moves_alike(a, b);
    let useful: Vec<_> = pairs.iter().copied().filter(is_useful).collect();
    let is_short = loops.is_innermost(id) && scev.max_trips(id).is_some_and(|trips| trips < LEAST_TRIPS);
    match accesses.keep_apart(&required, &useful, GENEROUS_COST) {
        Ok(check) if check.cost() <= if is_short { 0 } else { MOST_COST } => Verdict::Version(check),
        _ => Verdict::Leave,
    }
}
