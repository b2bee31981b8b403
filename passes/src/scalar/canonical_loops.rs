//! Gives each loop a preheader, one latch, exit blocks that only it leads to, and its test at the bottom.
//!
//! Edges of a computed `goto` cannot be split, so a loop with one may lack any of these.

use super::simplify::simplify_blocks;
use hexweave_mir::cfg::{Block, Loop};
use hexweave_mir::context::{Context, OptLevel};
use hexweave_mir::diagnostic::Diagnostic;
use hexweave_mir::ir::{Args, Function, Op, Value};
use hexweave_mir::loop_facts::LoopFacts;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

type Blocks = SmallVec<[Block; 4]>;

pub fn run(function: &mut Function, context: &Context) -> Result<(), Diagnostic> {
    if function.cfg.loops().is_empty() {
        return Ok(());
    }
    canonicalize(function);
    let saves_size = context.options.opt_level != OptLevel::Speed || function.attributes.optimize_for_size;
    if rotate(function, if saves_size { 4 } else { 24 }) {
        simplify_blocks(function);
        canonicalize(function);
    }
    Ok(())
}

/// Adds the preheaders, latches and exit blocks that are missing.
pub fn canonicalize(function: &mut Function) {
    let (cfg, loops) = (&function.cfg, function.cfg.loops());
    let mut groups: Vec<(Block, Blocks)> = Vec::new();
    for id in loops.iter() {
        let header = loops.header(id);
        function.dfg.blocks[header].facts.source.get_or_insert(header);
        let (latches, entering): (Blocks, Blocks) =
            cfg.preds(header).iter().copied().partition(|&pred| loops.contains(id, pred));
        if cfg.preheader(id).is_none() {
            groups.push((header, entering));
        }
        if latches.len() > 1 {
            groups.push((header, latches));
        }
    }
    for (block, preds) in groups.drain(..) {
        gather_edges(function, block, &preds);
    }

    let (cfg, loops) = (&function.cfg, function.cfg.loops());
    for &block in cfg.blocks().iter().filter(|&&block| cfg.preds(block).len() > 1) {
        let left_loop = |&pred: &Block| Some((loops.loop_of(pred).filter(|&id| !loops.contains(id, block))?, pred));
        let mut exiting: SmallVec<[(Loop, Block); 4]> = cfg.preds(block).iter().filter_map(left_loop).collect();
        exiting.sort_unstable();
        for group in exiting.chunk_by(|a, b| a.0 == b.0).filter(|group| group.len() < cfg.preds(block).len()) {
            groups.push((block, group.iter().map(|edge| edge.1).collect()));
        }
    }
    for (block, preds) in groups {
        gather_edges(function, block, &preds);
    }
}

/// Leads some of a block's incoming edges through one new block.
pub fn gather_edges(function: &mut Function, block: Block, preds: &[Block]) -> Option<Block> {
    if preds.iter().any(|&pred| function.dfg[function.dfg.terminator(pred)].op == Op::IndirectJump) {
        return None;
    }
    let middle = function.split_edge(preds[0], block);
    let edges: Vec<Args> = preds[1..].iter().map(|&pred| function.redirect_edge(pred, block, middle)).collect();
    let position = function.cfg.pred_index(block, middle);
    for (index, phi) in function.live_phis(block).into_iter().enumerate() {
        let first = function.dfg[phi].args[position];
        if edges.iter().any(|args| args[index] != first) {
            let args: Args = std::iter::once(first).chain(edges.iter().map(|args| args[index])).collect();
            function.dfg[phi].args[position] = function.dfg.add_phi(middle, function.dfg.ty(phi), &args);
        }
    }
    Some(middle)
}

/// Makes every use outside a loop of a value from inside it go through a phi in an exit block.
/// `simplify` takes these phis away again, and the exit blocks that [`canonicalize`] adds later may lack them.
pub fn close_loops(function: &mut Function) {
    let Function { cfg, dfg, .. } = function;
    let (dominators, loops) = (cfg.dominators(), cfg.loops());
    let mut users: Vec<Value> = cfg.blocks().iter().flat_map(|&block| dfg.insts(block)).copied().collect();
    let mut phis: FxHashMap<(Value, Block), Value> = FxHashMap::default();
    while let Some(user) = users.pop() {
        let Some(home) = dfg.block_of(user) else { continue };
        for index in 0..dfg[user].args.len() {
            let place = if dfg[user].op == Op::Phi { cfg.preds(home)[index] } else { home };
            let mut value = dfg[user].args[index];
            while let Some(id) = dfg.block_of(value).and_then(|block| loops.loop_of(block))
                && !loops.contains(id, place)
                && dominators.is_reachable(place)
            {
                // Every way from the loop to the use passes the highest dominator of the use outside the loop.
                let above = |&block: &Block| dominators.parent(block).filter(|&parent| !loops.contains(id, parent));
                let meeting = std::iter::successors(Some(place), above).last().unwrap_or(place);
                value = *phis.entry((value, meeting)).or_insert_with(|| {
                    let phi = dfg.add_phi(meeting, dfg.ty(value), &Args::from_elem(value, cfg.preds(meeting).len()));
                    users.push(phi);
                    phi
                });
            }
            dfg[user].args[index] = value;
        }
    }
}

struct Rotation {
    preheader: Block,
    /// The header's successor in the loop, which becomes the header.
    body: Block,
    exit: Block,
    blocks: Vec<Block>,
    exiting: Vec<(Block, Block)>,
}

/// Copies the test of each top-tested loop in front of it, so that the original becomes its latch.
fn rotate(function: &mut Function, size_limit: usize) -> bool {
    let plans = function.cfg.loops().iter().filter(|&id| needs_rotation(function, id, size_limit));
    let plans: Vec<Rotation> = plans.filter_map(|id| plan_rotation(function, id)).collect();
    if plans.is_empty() {
        return false;
    }
    close_loops(function);
    // Outer loops go first: a rotation adds edges that leave the loops around it.
    for plan in &plans {
        apply_rotation(function, plan);
    }
    true
}

fn needs_rotation(function: &Function, id: Loop, size_limit: usize) -> bool {
    let (cfg, dfg, loops) = (&function.cfg, &function.dfg, function.cfg.loops());
    let leaves = |block| cfg.succs(block).iter().any(|&succ| !loops.contains(id, succ));
    let is_bottom_tested = cfg.latch(id).is_none_or(|latch| {
        leaves(latch) || (dfg.insts(latch).len() == 1 && matches!(cfg.preds(latch), &[pred] if leaves(pred)))
    });
    let header = loops.header(id);
    let test = &dfg.insts(header)[dfg.phis(header).len()..];
    let can_copy =
        |&value: &Value| dfg[value].op.is_pure() || dfg[value].op.access().is_some() || dfg[value].op == Op::Branch;
    !is_bottom_tested && leaves(header) && test.len() <= size_limit && test.iter().all(can_copy)
}

fn plan_rotation(function: &Function, id: Loop) -> Option<Rotation> {
    let (cfg, loops) = (&function.cfg, function.cfg.loops());
    let succs = cfg.succs(loops.header(id));
    let (body, exit) = if loops.contains(id, succs[0]) { (succs[0], succs[1]) } else { (succs[1], succs[0]) };
    let preheader = cfg.preheader(id).filter(|&block| function.dfg[function.dfg.terminator(block)].op == Op::Jump)?;
    let is_movable = cfg.preds(body).len() == 1 && !function.dfg.blocks[loops.header(id)].address_taken;
    is_movable.then(|| Rotation {
        preheader,
        body,
        exit,
        blocks: loops.blocks(id).to_vec(),
        exiting: cfg.exit_edges(id).collect(),
    })
}

fn apply_rotation(function: &mut Function, plan: &Rotation) {
    let &Rotation { preheader, body, exit, .. } = plan;
    let header = plan.blocks[0];
    let (phis, insts) = (function.live_phis(header), function.dfg.insts(header).to_vec());
    let mut first: FxHashMap<Value, Value> = phis.iter().map(|&phi| (phi, function.incoming(phi, preheader))).collect();
    function.reopen(preheader);
    for &value in &insts[phis.len()..] {
        let mut copy = function.dfg[value].clone();
        copy.args.iter_mut().for_each(|arg| *arg = *first.get(arg).unwrap_or(arg));
        first.insert(value, function.dfg.append(preheader, copy));
    }
    for succ in function.cfg.succs(header).to_vec() {
        let args: Args =
            function.edge_args(header, succ).into_iter().map(|arg| *first.get(&arg).unwrap_or(&arg)).collect();
        function.cfg.add_edge(preheader, succ);
        function.push_phi_args(succ, &args);
    }

    // Every use of a header value on the way from the body back to the header, or out, now has two sources.
    let mut uses: Vec<(Value, usize)> = Vec::new();
    let Function { cfg, dfg, .. } = function;
    for &user in plan.blocks[1..].iter().flat_map(|&block| dfg.insts(block)).chain(&phis) {
        if dfg.block_of(user) != Some(body) || dfg[user].op != Op::Phi {
            uses.extend((0..dfg[user].args.len()).map(|index| (user, index)));
        }
    }
    for &(from, to) in plan.exiting.iter().filter(|&&edge| edge != (header, exit)) {
        uses.extend(dfg.phis(to).iter().map(|&phi| (phi, cfg.pred_index(to, from))));
    }
    let mut merged: FxHashMap<Value, Value> = FxHashMap::default();
    for (user, index) in uses {
        let value = dfg[user].args[index];
        if let Some(&copy) = first.get(&value) {
            dfg[user].args[index] =
                *merged.entry(value).or_insert_with(|| dfg.add_phi(body, dfg.ty(value), &[value, copy]));
        }
    }
    let facts = std::mem::take(&mut dfg.blocks[header].facts);
    dfg.blocks[body].facts = LoopFacts { min_trips: 1, ..facts };
}
