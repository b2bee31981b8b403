//! Folds constant branches, threads decided ones, bypasses empty blocks and joins straight runs of blocks.

use super::numbering::only_input;
use cranelift_entity::SecondaryMap;
use hexweave_mir::cfg::Block;
use hexweave_mir::ir::{Args, Function, Op, Value};

/// A block with more edges than this is left alone, since finding one edge among them takes a search.
const EDGE_LIMIT: usize = 64;

/// Returns whether a branch went away, after which values may fold further.
pub fn simplify_blocks(function: &mut Function) -> bool {
    let mut order = function.cfg.blocks().to_vec();
    if order.len() == 1 {
        return false;
    }
    let mut changed = order.iter().fold(false, |changed, &block| fold_terminator(function, block) | changed);
    if changed {
        function.remove_unreachable_blocks();
        order.retain(|&block| !function.dfg.insts(block).is_empty());
    }
    join_runs(function, &order);
    order.retain(|&block| !function.dfg.insts(block).is_empty());

    let anchors = loop_anchors(function);
    let mut uses = None;
    let mut bypassed = false;
    for &block in order.iter().skip(1).rev().filter(|&&block| !anchors[block]) {
        if function.dfg.blocks[block].address_taken || function.cfg.preds(block).len() > EDGE_LIMIT {
            continue;
        }
        let (phis, insts) = (function.dfg.phis(block).len(), function.dfg.insts(block).len());
        let op = function.dfg[function.dfg.terminator(block)].op;
        if insts == phis + 1 && matches!(op, Op::Jump | Op::Branch) && phis <= 16 {
            if phis > 0 && !phis_are_local(function, block, uses.get_or_insert_with(|| function.dfg.use_counts())) {
                continue;
            }
            for pred in function.cfg.preds(block).to_vec() {
                let lost_branch = bypass(function, pred, block, &anchors, uses.as_mut());
                bypassed |= lost_branch.is_some();
                changed |= lost_branch == Some(true);
            }
            if function.cfg.preds(block).is_empty() {
                function.reopen(block);
                for phi in std::mem::take(&mut function.dfg.blocks[block].insts) {
                    function.dfg.remove(phi);
                }
            }
        }
    }
    if bypassed {
        function.remove_unreachable_blocks();
        order.retain(|&block| !function.dfg.insts(block).is_empty());
        join_runs(function, &order);
    }
    changed
}

/// The headers, preheaders, exit blocks and joining latches, which keep loops in canonical form.
fn loop_anchors(function: &Function) -> SecondaryMap<Block, bool> {
    let (cfg, loops) = (&function.cfg, function.cfg.loops());
    let mut anchors = SecondaryMap::new();
    for id in loops.iter() {
        anchors[loops.header(id)] = true;
        for &pred in cfg.preds(loops.header(id)) {
            anchors[pred] |= cfg.succs(pred).len() == 1 && (!loops.contains(id, pred) || cfg.preds(pred).len() > 1);
        }
    }
    for &block in cfg.blocks() {
        if let Some(id) = loops.loop_of(block) {
            for &succ in cfg.succs(block) {
                anchors[succ] |= !loops.contains(id, succ);
            }
        }
    }
    anchors
}

fn fold_terminator(function: &mut Function, block: Block) -> bool {
    let (dfg, succs) = (&function.dfg, function.cfg.succs(block));
    let inst = &dfg[dfg.terminator(block)];
    let taken = match (inst.op, inst.args.first().map(|&arg| dfg[arg].op)) {
        (Op::Branch, Some(Op::Const(number))) => succs[usize::from(number == 0)],
        (Op::Switch(id), Some(Op::Const(number))) => {
            let found = dfg.cases[id].cases.iter().find(|case| case.0 == number);
            succs[found.map_or(dfg.cases[id].default, |case| case.1) as usize]
        }
        (Op::Switch(_), _) if succs.len() == 1 => succs[0],
        _ => return false,
    };
    keep_only_edge(function, block, taken);
    true
}

fn keep_only_edge(function: &mut Function, block: Block, taken: Block) {
    for succ in function.cfg.succs(block).to_vec().into_iter().rev().filter(|&succ| succ != taken) {
        function.remove_edge(block, succ);
    }
    let terminator = function.dfg.terminator(block);
    function.dfg[terminator].op = Op::Jump;
    function.dfg[terminator].args.clear();
    function.dfg.blocks[block].first_successor_percent = None;
}

/// Appends each block to its only predecessor, if that leads nowhere else.
fn join_runs(function: &mut Function, order: &[Block]) {
    for &block in order {
        while let &[next] = function.cfg.succs(block)
            && function.cfg.preds(next).len() == 1
            && next != block
            && !function.dfg.blocks[next].address_taken
            && function.dfg[function.dfg.terminator(block)].op == Op::Jump
        {
            let Function { cfg, dfg, .. } = function;
            cfg.remove_edge(block, next);
            cfg.move_succs(next, block);
            dfg.blocks[block].insts.pop();
            dfg.blocks[block].first_successor_percent = dfg.blocks[next].first_successor_percent;
            for value in std::mem::take(&mut dfg.blocks[next].insts) {
                dfg[value].block = block.into();
                match (dfg[value].op == Op::Phi).then(|| only_input(dfg, value)).flatten() {
                    Some(only) => dfg.replace(value, only),
                    None => dfg.blocks[block].insts.push(value),
                }
            }
        }
    }
    function.dfg.apply_replacements();
}

/// Whether a block's phis serve only its terminator and the phis of its successors.
fn phis_are_local(function: &Function, block: Block, uses: &SecondaryMap<Value, u32>) -> bool {
    let dfg = &function.dfg;
    let mut local: Args = dfg[dfg.terminator(block)].args.clone();
    for &succ in function.cfg.succs(block) {
        local.extend(function.edge_args(block, succ));
    }
    dfg.phis(block).iter().all(|&phi| local.iter().filter(|&&arg| arg == phi).count() as u32 == uses[phi])
}

/// Leads `pred` past a block that holds only phis and a terminator. On success, says whether a branch went away.
fn bypass(
    function: &mut Function,
    pred: Block,
    block: Block,
    anchors: &SecondaryMap<Block, bool>,
    uses: Option<&mut SecondaryMap<Value, u32>>,
) -> Option<bool> {
    let (cfg, dfg) = (&function.cfg, &function.dfg);
    let translate = |value| if dfg.block_of(value) == Some(block) { function.incoming(value, pred) } else { value };
    let (own, before) = (&dfg[dfg.terminator(block)], &dfg[dfg.terminator(pred)]);
    let target = match own.args.first().map(|&condition| translate(condition)) {
        None => cfg.succs(block)[0],
        Some(condition) => {
            let is_repeated = before.op == Op::Branch && before.args[0] == condition;
            let repeated = is_repeated.then(|| cfg.succs(pred)[0] == block);
            let truth = dfg.as_const(condition).map(|number| number != 0).or(repeated)?;
            Some(cfg.succs(block)[usize::from(!truth)]).filter(|&target| !anchors[target])?
        }
    };
    if before.op == Op::IndirectJump || target == block || cfg.preds(target).len() > EDGE_LIMIT {
        return None;
    }
    let args: Args = function.edge_args(block, target).into_iter().map(translate).collect();
    let threads = own.op == Op::Branch;
    if cfg.succs(pred).contains(&target) {
        let is_needless = before.op == Op::Branch && function.edge_args(pred, target) == args;
        return is_needless.then(|| keep_only_edge(function, pred, target)).map(|()| true);
    }
    if let Some(uses) = uses {
        args.iter().for_each(|&arg| uses[arg] += 1);
    }
    function.redirect_edge(pred, block, target);
    function.push_phi_args(target, &args);
    Some(threads)
}
