//! Turns branches into selects and guarded loads and stores.
//!
//! A region starts at a branch and ends at the first block that all its paths reach. It is flattened if it holds
//! only pure instructions and plain accesses, and is cheap; an innermost loop that thereby loses all its inner
//! branches may pay much more, since it can then be pipelined or vectorized. Two tests in a row that share a
//! destination, as in `a || b`, become one.

use super::hoist::is_speculatable;
use super::simplify::simplify_blocks;
use crate::analysis::alias::{Alias, Place};
use cranelift_entity::SecondaryMap;
use hexweave_mir::cfg::{Block, Loop};
use hexweave_mir::context::Context;
use hexweave_mir::diagnostic::Diagnostic;
use hexweave_mir::ir::{Access, Args, BinaryOp, Builder, CastOp, Dfg, Flags, Function, Inst, Op, Type, Value};
use smallvec::{SmallVec, smallvec};

/// The most that a region may cost, in instructions.
const BUDGET: u32 = 8;
/// The most that the conditional blocks of a loop may cost together if it becomes straight, and how many branches it
/// may have: each takes a predicate register. Its regions get twice the budget, for their selects and guards.
const LOOP_BUDGET: u32 = 72;
const BRANCH_LIMIT: usize = 6;
const BLOCK_LIMIT: usize = 48;

type Blocks = SmallVec<[Block; 8]>;

/// What is known of a block before any edit. Edits only take blocks away, so it stays true.
#[derive(Clone, Copy, Default)]
struct Position {
    order: usize,
    around: Option<Loop>,
    budget: u32,
}

struct Converter<'f> {
    function: &'f mut Function,
    alias: Alias<'f>,
    positions: SecondaryMap<Block, Position>,
}

pub fn run(function: &mut Function, context: &Context) -> Result<(), Diagnostic> {
    let (order, loops) = (function.cfg.blocks().to_vec(), function.cfg.loops());
    let mut positions = SecondaryMap::<Block, Position>::new();
    for (order, &block) in order.iter().enumerate() {
        positions[block] = Position { order, around: loops.loop_of(block), budget: BUDGET };
    }
    for id in loops.iter().filter(|&id| loops.blocks(id).len() > 1 && can_be_straight(function, id)) {
        loops.blocks(id).iter().for_each(|&block| positions[block].budget = 2 * LOOP_BUDGET);
    }
    let mut converter = Converter { alias: Alias::new(function, context.module), function, positions };
    let mut changed = false;
    for &head in order.iter().rev() {
        while converter.is_open_branch(head) && (converter.flatten_region(head) || converter.merge_tests(head)) {
            changed = true;
        }
    }
    if changed {
        function.dfg.apply_replacements();
        simplify_blocks(function);
    }
    Ok(())
}

fn can_be_straight(function: &Function, id: Loop) -> bool {
    let (cfg, dfg, loops) = (&function.cfg, &function.dfg, function.cfg.loops());
    let is_unconditional = |block| cfg.latch(id).is_some_and(|latch| cfg.dominators().dominates(block, latch));
    let blocks = loops.blocks(id);
    let extra_cost = |block, value| match dfg[value].op {
        Op::Call(_) | Op::Switch(_) => None,
        _ if is_unconditional(block) => Some(0),
        _ => cost(dfg, value),
    };
    let costs = blocks.iter().flat_map(|&block| dfg.insts(block).iter().map(move |&value| extra_cost(block, value)));
    let stays_inside =
        |&&block: &&Block| matches!(cfg.succs(block), [a, b] if loops.contains(id, *a) && loops.contains(id, *b));
    loops.is_innermost(id)
        && !function.attributes.optimize_for_size
        && blocks.len() <= BLOCK_LIMIT
        && blocks.iter().filter(stays_inside).count() <= BRANCH_LIMIT
        && costs.sum::<Option<u32>>().is_some_and(|total| total <= LOOP_BUDGET)
        && cfg.exit_edges(id).all(|(exiting, _)| is_unconditional(exiting))
}

/// What it costs to run an instruction on every path, if that can be done.
fn cost(dfg: &Dfg, value: Value) -> Option<u32> {
    let inst = &dfg[value];
    let is_double = inst.ty == Type::F64 || inst.args.first().is_some_and(|&arg| dfg.ty(arg) == Type::F64);
    match inst.op {
        Op::Jump | Op::Replaced | Op::Removed | Op::Cast(CastOp::Trunc | CastOp::Bitcast) => Some(0),
        Op::PtrAdd(_) if dfg.as_const(inst.args[1]).is_some() => Some(0),
        Op::Phi => Some(inst.args.len() as u32 - 1),
        Op::Branch => Some(1),
        op if op.access().is_some() => {
            let ty = dfg.accessed_type(value);
            let is_single = |access: &Access| access.align() >= ty.bytes() && ty.bytes().is_power_of_two();
            op.access().filter(|access| access.is_plain() && !ty.is_vector()).filter(is_single).map(|_| 2)
        }
        _ if !is_speculatable(dfg, value) => None,
        Op::Binary(BinaryOp::FDiv | BinaryOp::FRem) => None,
        Op::Binary(op) if op.is_int_division() => (inst.ty.lane_bits() <= 32).then_some(4),
        Op::Fma if is_double => None,
        Op::Binary(BinaryOp::FMul) if is_double => Some(8),
        _ => Some(1),
    }
}

impl Converter<'_> {
    /// Whether a block ends in a branch that the input does not call lopsided.
    fn is_open_branch(&self, block: Block) -> bool {
        let dfg = &self.function.dfg;
        let is_lopsided = dfg.blocks[block].first_successor_percent.is_some_and(|percent| !(3..=97).contains(&percent));
        dfg.insts(block).last().is_some_and(|&last| dfg[last].op == Op::Branch) && !is_lopsided
    }

    fn block_cost(&self, head: Block, block: Block) -> Option<u32> {
        let (dfg, own) = (&self.function.dfg, self.positions[block]);
        let insts = dfg.insts(block);
        let is_near = own.around == self.positions[head].around && insts.len() <= 2 * own.budget as usize;
        (is_near && !dfg.blocks[block].address_taken).then(|| insts.iter().map(|&value| cost(dfg, value)).sum())?
    }

    /// The blocks between a branch and the first block that all its paths reach, in order, and that block.
    fn find_region(&self, head: Block) -> Option<(Blocks, Block)> {
        let (cfg, dfg) = (&self.function.cfg, &self.function.dfg);
        let (mut region, mut frontier): (Blocks, Blocks) = (smallvec![head], Blocks::new());
        let mut total = 0;
        loop {
            let last = region[region.len() - 1];
            for &succ in cfg.succs(last) {
                if self.positions[succ].order <= self.positions[last].order {
                    return None;
                }
                if !frontier.contains(&succ) {
                    frontier.push(succ);
                }
            }
            frontier.sort_unstable_by_key(|&block| std::cmp::Reverse(self.positions[block].order));
            let next = frontier.pop()?;
            if frontier.is_empty() {
                let differs = |&&phi: &&Value| {
                    let inputs = cfg.preds(next).iter().zip(&dfg[phi].args).filter(|(pred, _)| region.contains(pred));
                    let mut args = inputs.map(|(_, &arg)| dfg.resolve(arg));
                    args.next().is_some_and(|first| args.any(|arg| arg != first))
                };
                let mut selects = dfg.phis(next).iter().filter(differs);
                total += selects.clone().count() as u32;
                let is_selectable = selects.all(|&phi| dfg.ty(phi).element().is_some());
                return (total <= self.positions[head].budget && is_selectable).then_some((region, next));
            }
            total += self.block_cost(head, next)?;
            let is_entered_here = cfg.preds(next).iter().all(|pred| region.contains(pred));
            if !is_entered_here || total > self.positions[head].budget || region.len() == BLOCK_LIMIT {
                return None;
            }
            region.push(next);
        }
    }

    fn flatten_region(&mut self, head: Block) -> bool {
        let Some((region, join)) = self.find_region(head) else { return false };
        // Each edge with the condition under which it is taken.
        let mut edges: Vec<(Block, Block, Value)> = Vec::new();
        for &block in &region {
            let mut guard = None;
            if block != head {
                let phis = self.function.live_phis(block);
                for (phi, value) in phis.into_iter().zip(self.select_inputs(head, block, &edges)) {
                    self.function.dfg.replace(phi, value);
                }
                let mut builder = Builder::at_end(&mut self.function.dfg, head);
                guard = edges
                    .iter()
                    .filter(|edge| edge.1 == block)
                    .map(|edge| edge.2)
                    .reduce(|a, b| builder.binary(BinaryOp::Or, a, b));
                guard.inspect(|&guard| self.speculate(head, block, guard));
            }
            for &succ in self.function.cfg.succs(block).to_vec().iter() {
                let own = self.edge_condition(head, block, succ);
                let mut builder = Builder::at_end(&mut self.function.dfg, head);
                let both = guard.into_iter().chain(own).reduce(|a, b| builder.binary(BinaryOp::And, a, b));
                edges.extend(both.map(|condition| (block, succ, condition)));
            }
        }
        let args = self.select_inputs(head, join, &edges);
        region.iter().for_each(|&block| self.function.reopen(block));
        region[1..].iter().for_each(|&block| self.function.dfg.blocks[block].insts.clear());
        self.function.jump(head, join);
        self.function.push_phi_args(join, &args);
        self.function.dfg.blocks[head].first_successor_percent = None;
        true
    }

    /// The condition, computed in `head`, under which a branch takes an edge. A jump has none.
    fn edge_condition(&mut self, head: Block, from: Block, to: Block) -> Option<Value> {
        let Function { cfg, dfg, .. } = self.function;
        let condition = dfg.resolve(*dfg[dfg.terminator(from)].args.first()?);
        let is_taken = cfg.succs(from)[0] == to;
        Some(if is_taken { condition } else { Builder::at_end(dfg, head).binary_const(BinaryOp::Xor, condition, 1) })
    }

    /// For each phi of a block, the argument of whichever of the listed edges is taken.
    fn select_inputs(&mut self, head: Block, block: Block, edges: &[(Block, Block, Value)]) -> Args {
        let mut args = Args::new();
        for phi in self.function.live_phis(block) {
            let input =
                |edge: &(Block, Block, Value)| (edge.2, self.function.dfg.resolve(self.function.incoming(phi, edge.0)));
            let inputs: SmallVec<[_; 4]> = edges.iter().filter(|edge| edge.1 == block).map(input).collect();
            // The commonest input needs no condition; of equals, the one whose condition is the most involved.
            let count = |value| inputs.iter().filter(|input| input.1 == value).count();
            let Some(&(_, default)) = inputs.iter().max_by_key(|input| count(input.1)) else { continue };
            let mut builder = Builder::at_end(&mut self.function.dfg, head);
            let others = inputs.iter().filter(|input| input.1 != default);
            args.push(others.fold(default, |rest, &(condition, value)| builder.select(condition, value, rest)));
        }
        args
    }

    /// Moves a block's instructions, but for its phis and terminator, to `head`, guarding its accesses.
    fn speculate(&mut self, head: Block, block: Block, guard: Value) {
        let dfg = &mut self.function.dfg;
        let mut insts = std::mem::take(&mut dfg.blocks[block].insts);
        dfg.blocks[block].insts.extend(insts.pop());
        for value in insts {
            match dfg[value].op {
                Op::Phi | Op::Replaced | Op::Removed => continue,
                Op::Load(_) if self.alias.is_dereferenceable(dfg, value) => {}
                Op::Load(_) if let Some(address) = accessed_address(dfg, head, value) => dfg[value].args[0] = address,
                Op::Load(access) | Op::Store(access) => {
                    dfg[value].op = if dfg[value].op.is_load() { Op::LoadIf(access) } else { Op::StoreIf(access) };
                    dfg[value].args.push(guard);
                }
                Op::LoadIf(_) | Op::StoreIf(_) => {
                    let (last, own) = (dfg[value].args.len() - 1, dfg[value].args[dfg[value].args.len() - 1]);
                    dfg[value].args[last] = Builder::at_end(dfg, head).binary(BinaryOp::And, guard, own);
                }
                _ => weaken_promises(&mut dfg[value]),
            }
            Builder::at_end(dfg, head).keep(value);
        }
    }

    /// `head` goes to `shared` or to `second`, which goes to `shared` or on: one test of both decides.
    fn merge_tests(&mut self, head: Block) -> bool {
        let (cfg, dfg) = (&self.function.cfg, &self.function.dfg);
        let succs = cfg.succs(head);
        let is_forward = |from: Block, to: &Block| self.positions[*to].order > self.positions[from].order;
        let found = [(succs[0], succs[1]), (succs[1], succs[0])].into_iter().find(|&(shared, second)| {
            // The test of a latch stays apart, for a hardware loop to take over.
            cfg.preds(second).len() == 1
                && self.is_open_branch(second)
                && cfg.succs(second).contains(&shared)
                && cfg.succs(second).iter().all(|succ| is_forward(second, succ))
                && dfg.phis(second).is_empty()
                && dfg.phis(shared).iter().all(|&phi| dfg.ty(phi).element().is_some())
                && self.block_cost(head, second).is_some_and(|cost| {
                    let differs =
                        |&&phi: &&Value| self.function.incoming(phi, head) != self.function.incoming(phi, second);
                    cost + dfg.phis(shared).iter().filter(differs).count() as u32
                        <= self.positions[head].budget.min(12) / 2
                })
        });
        let Some((shared, second)) = found else { return false };
        let onward = cfg.succs(second)[usize::from(cfg.succs(second)[0] == shared)];
        let (Some(leaves), Some(stays)) =
            (self.edge_condition(head, head, shared), self.edge_condition(head, head, second))
        else {
            return false;
        };
        self.speculate(head, second, stays);
        let Some(leaves_later) = self.edge_condition(head, second, shared) else { return false };
        let shared_args = self.select_inputs(head, shared, &[(head, shared, leaves), (second, shared, stays)]);
        let either = Builder::at_end(&mut self.function.dfg, head).binary(BinaryOp::Or, leaves, leaves_later);
        let onward_args = self.function.remove_edge(second, onward);
        self.function.reopen(second);
        self.function.reopen(head);
        self.function.branch(head, either, shared, onward);
        self.function.push_phi_args(shared, &shared_args);
        self.function.push_phi_args(onward, &onward_args);
        self.function.dfg.blocks[head].first_successor_percent = None;
        true
    }
}

/// The address at which the end of a block has just accessed the bytes of a load, which therefore cannot fault there.
fn accessed_address(dfg: &Dfg, block: Block, load: Value) -> Option<Value> {
    let (place, align) = (Place::of(dfg, dfg[load].args[0]), |value: Value| dfg[value].op.access().map(Access::align));
    let recent = dfg.insts(block).iter().rev().take(32).take_while(|&&value| !matches!(dfg[value].op, Op::Call(_)));
    let mut accesses = recent.filter(|&&value| matches!(dfg[value].op, Op::Load(_) | Op::Store(_)));
    let found = accesses.find(|&&value| {
        dfg.accessed_type(value) == dfg.ty(load)
            && align(value) >= align(load)
            && Place::of(dfg, dfg[value].args[0]) == place
    });
    found.map(|&value| dfg[value].args[0])
}

/// A promise may fail on the paths that an instruction newly runs on. Those promises go that would let scalar
/// evolution equate its value there with a different one.
fn weaken_promises(inst: &mut Inst) {
    if inst.op == Op::Binary(BinaryOp::Or) && inst.flags.contains(Flags::DISJOINT) {
        (inst.op, inst.flags) = (Op::Binary(BinaryOp::Add), Flags::empty());
    }
    inst.flags -= Flags::NON_NEGATIVE;
    if inst.ty.lane_bits() < 32 {
        inst.flags -= Flags::NSW | Flags::NUW;
    }
}
