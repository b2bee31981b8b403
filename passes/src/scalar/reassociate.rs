//! Reorders sums and other associative chains in single-block loops.
//!
//! Invariant operands are combined before the loop. Where a value carried round the loop takes longer than the
//! loop's other work, the operands that depend on it are combined last, so the rest leaves the recurrence.
//! A chain that the back edge cuts in two is treated likewise.

use super::dead_code::remove_dead_code;
use cranelift_entity::SecondaryMap;
use hexweave_mir::cfg::Block;
use hexweave_mir::context::Context;
use hexweave_mir::diagnostic::Diagnostic;
use hexweave_mir::ir::{BinaryOp, Builder, CastOp, Dfg, Flags, Function, Op, Value};
use smallvec::{SmallVec, smallvec};

/// When a value is ready, and how it is tied to the first 64 phis of its loop, one bit each.
#[derive(Clone, Copy, Default)]
struct Timing {
    ready: i32,
    /// How long it takes from here to the end of the trip.
    remaining: i32,
    depends_on: u64,
    feeds: u64,
    uses: u32,
    /// It is an inner link of the chain that uses it.
    is_link: bool,
}

#[derive(Clone, Copy)]
struct Operand {
    value: Value,
    is_negated: bool,
    /// How many links lie between it and the end of the chain.
    distance: i32,
}

type Timings = SecondaryMap<Value, Timing>;

pub fn run(function: &mut Function, _: &Context) -> Result<(), Diagnostic> {
    let Function { cfg, dfg, .. } = function;
    let (mut uses, mut timings, mut changed) = (None, Timings::new(), false);
    for id in cfg.loops().iter() {
        let (&[block], Some(preheader)) = (cfg.loops().blocks(id), cfg.preheader(id)) else { continue };
        let uses = uses.get_or_insert_with(|| dfg.use_counts());
        let back_edge = cfg.pred_index(block, block);
        measure(dfg, block, back_edge, uses, &mut timings);
        let (insts, bound) = (dfg.insts(block).to_vec(), resource_bound(dfg, block));
        dfg.blocks[block].insts.clear();
        for value in insts {
            if family(dfg, value).is_some() && !timings[value].is_link {
                changed |= reorder(dfg, value, [preheader, block], bound, &timings)
                    || reach_back(dfg, value, back_edge, bound, &timings).is_some();
            }
            dfg.blocks[block].insts.push(value);
        }
        let values = &dfg.values;
        dfg.blocks[block].insts.sort_by_key(|&value| values[value].op != Op::Phi);
    }
    if changed {
        remove_dead_code(dfg);
    }
    Ok(())
}

/// The associative operation that an instruction belongs to.
fn family(dfg: &Dfg, value: Value) -> Option<BinaryOp> {
    use BinaryOp::*;
    match dfg[value].op {
        _ if !dfg.ty(value).is_int() => None,
        Op::Binary(Sub) => Some(Add),
        Op::Binary(op @ (Add | And | Or | Xor | SMin | SMax | UMin | UMax)) => Some(op),
        _ => None,
    }
}

fn latency(op: Op) -> i32 {
    match op {
        Op::Cast(CastOp::Trunc | CastOp::Bitcast) | Op::PtrAdd(_) => 0,
        Op::Binary(BinaryOp::Mul) | Op::Load(_) | Op::LoadIf(_) => 2,
        _ => 1,
    }
}

/// A low estimate of the cycles that one trip needs, at two accesses and two multiplications in each.
fn resource_bound(dfg: &Dfg, block: Block) -> i32 {
    let count = |test: fn(Op) -> bool| dfg.insts(block).iter().filter(|&&value| test(dfg[value].op)).count();
    let accesses = count(|op| op.access().is_some());
    accesses.max(count(|op| matches!(op, Op::Binary(BinaryOp::Mul) | Op::Machine(_)))).div_ceil(2) as i32
}

fn measure(dfg: &Dfg, block: Block, back_edge: usize, uses: &SecondaryMap<Value, u32>, timings: &mut Timings) {
    let (phis, insts) = (dfg.phis(block), dfg.insts(block));
    let is_local = |&&arg: &&Value| dfg.block_of(arg) == Some(block);
    for (index, &phi) in phis.iter().take(64).enumerate() {
        // A phi that only delays another had its value a whole trip earlier.
        let ready = if dfg[dfg[phi].args[back_edge]].op == Op::Phi { -8 } else { 0 };
        timings[phi] = Timing { ready, depends_on: 1 << index, ..Timing::default() };
    }
    for &value in &insts[phis.len()..] {
        let mut timing = Timing { ready: i32::MIN / 2, uses: uses[value], ..Timing::default() };
        for &arg in dfg[value].args.iter().filter(is_local) {
            timing.ready = timing.ready.max(timings[arg].ready + latency(dfg[value].op));
            timing.depends_on |= timings[arg].depends_on;
            timings[arg].is_link =
                timings[arg].uses == 1 && family(dfg, arg).is_some_and(|op| family(dfg, value) == Some(op));
        }
        timings[value] = timing;
    }
    // Each round follows the recurrences through one more phi.
    for _ in 0..3 {
        for &value in insts.iter().rev() {
            let (own, is_phi) = (timings[value], dfg[value].op == Op::Phi);
            for &arg in dfg[value].args.iter().filter(is_local) {
                timings[arg].feeds |= own.feeds | if is_phi { own.depends_on } else { 0 };
                if !is_phi && own.feeds & timings[arg].depends_on != 0 {
                    timings[arg].remaining = timings[arg].remaining.max(own.remaining + latency(dfg[value].op));
                }
            }
        }
    }
}

fn operands(dfg: &Dfg, root: Value, block: Block, timings: &Timings) -> SmallVec<[Operand; 8]> {
    let mut pending: SmallVec<[Operand; 8]> = smallvec![Operand { value: root, is_negated: false, distance: 0 }];
    let mut found = SmallVec::new();
    while let Some(next @ Operand { value, is_negated, distance }) = pending.pop() {
        if value == root || (timings[value].is_link && dfg.block_of(value) == Some(block)) {
            let subtracts = dfg[value].op == Op::Binary(BinaryOp::Sub);
            pending.push(Operand {
                value: dfg[value].args[1],
                is_negated: is_negated != subtracts,
                distance: distance + 1,
            });
            pending.push(Operand { value: dfg[value].args[0], is_negated, distance: distance + 1 });
        } else {
            found.push(next);
        }
    }
    found
}

/// Rebuilds the chain that ends in `root`, if that pays. The new links go to the end of the block's list.
fn reorder(dfg: &mut Dfg, root: Value, [preheader, block]: [Block; 2], bound: i32, timings: &Timings) -> bool {
    let (Some(op), mut operands) = (family(dfg, root), operands(dfg, root, block, timings)) else { return false };
    let is_invariant = |operand: &Operand| dfg.block_of(operand.value) != Some(block);
    let lateness = |operand: &Operand| {
        let timing = timings[operand.value];
        (!is_invariant(operand) && timing.depends_on & timings[root].feeds != 0).then_some(timing.ready)
    };
    let before = operands.iter().filter_map(|operand| Some(lateness(operand)? + operand.distance)).max();
    let invariants = operands.iter().filter(|operand| is_invariant(operand)).count();
    let is_bound_by_recurrence = before.is_some_and(|cycles| cycles + timings[root].remaining > bound);
    // An accumulator that costs no time starts the chain, so that every product can be added as it is made.
    operands.sort_by_key(|operand| match lateness(operand) {
        late if is_bound_by_recurrence => (!is_invariant(operand), late),
        late => (!is_invariant(operand), late.is_none().then_some(0)),
    });
    let from_end =
        operands.iter().rev().zip(1..).map(|(operand, links)| (operand, links.min(operands.len() as i32 - 1)));
    let after = from_end.filter_map(|(operand, links)| Some(lateness(operand)? + links)).max();
    let has_positive = operands.iter().any(|operand| !operand.is_negated);
    if operands.len() < 3 || !has_positive || !(invariants > 1 || (is_bound_by_recurrence && after < before)) {
        return false;
    }

    let Operand { value: mut sum, mut is_negated, .. } = operands[0];
    for (index, operand) in operands.iter().enumerate().skip(1) {
        let (op, args) = match (is_negated, operand.is_negated) {
            (false, true) => (BinaryOp::Sub, [sum, operand.value]),
            (true, false) => (BinaryOp::Sub, [operand.value, sum]),
            _ => (op, [sum, operand.value]),
        };
        is_negated &= operand.is_negated;
        if index + 1 == operands.len() {
            (dfg[root].op, dfg[root].args, dfg[root].flags) = (Op::Binary(op), args[..].into(), Flags::empty());
        } else {
            let (loc, builder) =
                (dfg[root].loc, Builder::at_end(dfg, if index < invariants { preheader } else { block }));
            sum = Builder { loc, ..builder }.binary(op, args[0], args[1]);
        }
    }
    true
}

/// With `carried = late ^ early` from the last trip, computes `carried ^ fresh` as `late ^ (early ^ fresh)`, as a
/// table-driven checksum needs. Both halves get phis of their own.
fn reach_back(dfg: &mut Dfg, root: Value, back_edge: usize, bound: i32, timings: &Timings) -> Option<()> {
    let (Op::Binary(op @ (BinaryOp::Xor | BinaryOp::Add)), Some(block)) = (dfg[root].op, dfg.block_of(root)) else {
        return None;
    };
    let timing = |value: Value| if dfg.block_of(value) == Some(block) { timings[value] } else { Timing::default() };
    let is_carried = |&value: &Value| timing(value).depends_on & timings[root].feeds != 0;
    let position = dfg[root].args.iter().position(is_carried)?;
    let (carried, fresh) = (dfg[root].args[position], dfg[root].args[1 - position]);
    let phi = if dfg[carried].op == Op::Cast(CastOp::Trunc) { dfg[carried].args[0] } else { carried };
    if dfg[phi].op != Op::Phi || dfg.block_of(phi) != Some(block) || is_carried(&fresh) {
        return None;
    }
    let (start, next) = (dfg[phi].args[1 - back_edge], dfg[phi].args[back_edge]);
    let &[a, b] = &dfg[next].args[..] else { return None };
    let (late, early) = if timing(a).ready > timing(b).ready { (a, b) } else { (b, a) };
    let cycles = timing(next).ready;
    let is_critical = timings[root].ready + timings[root].remaining >= cycles && cycles > bound + 1;
    // The early half must be ready two operations sooner, and the late one must come after this operation.
    let has_slack = timing(late).ready >= timing(early).ready + 2 && timing(late).ready > timings[root].ready;
    if dfg[next].op != dfg[root].op || dfg.block_of(next) != Some(block) || !is_critical || !has_slack {
        return None;
    }
    let (ty, narrow, zero) = (dfg.ty(phi), dfg.ty(root), dfg.int(dfg.ty(phi), 0));
    let loc = dfg[root].loc;
    let mut builder = Builder { loc, ..Builder::at_end(dfg, block) };
    let [late, early] = [[start, late], [zero, early]].map(|[first, later]| {
        let half = builder.emit(Op::Phi, ty, &if back_edge == 1 { [first, later] } else { [later, first] });
        builder.cast(CastOp::Trunc, half, narrow)
    });
    let partial = builder.binary(op, early, fresh);
    (dfg[root].args, dfg[root].flags) = ([late, partial][..].into(), Flags::empty());
    Some(())
}
