//! Chooses where the frame is set up, and has the target lower it.
//!
//! The prologue goes to the lowest block outside all cycles that dominates every need for a frame and everything
//! that follows it. Before that, copies into preserved registers sink past early exits, and the blocks that early
//! exits share with the rest of the function are duplicated. So a short path saves nothing.

use super::effects::{callee_saved, is_pure, reads, writes};
use super::liveness::{Liveness, kills};
use cranelift_entity::SecondaryMap;
use hexweave_mir::cfg::Block;
use hexweave_mir::context::{Context, OptLevel};
use hexweave_mir::diagnostic::Diagnostic;
use hexweave_mir::machine::{Exit, InstrFlags, MachineFunction, MachineInst, Operand, OperandKind, Reg, RegUnits};

/// The most instructions in a returning block that is duplicated for the paths without a frame.
const SHARED_RETURN: usize = 6;
/// How many early exits a copy sinks past.
const SINK_DEPTH: usize = 8;

pub fn run(function: &mut MachineFunction, context: &Context) -> Result<(), Diagnostic> {
    function.require_allocated()?;
    let (target, preserved) = (context.target, callee_saved(context));
    let insts = function.cfg.blocks().iter().flat_map(|&block| &function.blocks[block].insts);
    let written = insts.fold(0, |units, inst| units | writes(function, context, inst));
    let mut save = function.cfg.entry();
    if context.options.opt_level == OptLevel::Speed && function.cfg.blocks().len() > 1 {
        if written & preserved != 0 {
            sink_past_early_exits(function, context, preserved);
        }
        save = save_point(function, context, preserved).unwrap_or(save);
    }
    target.lower_frame(function, written, save);
    Ok(())
}

fn is_return(function: &MachineFunction, block: Block) -> bool {
    function.cfg.succs(block).is_empty()
        && function.blocks[block].insts.len() <= SHARED_RETURN
        && !function.blocks[block].address_taken
}

/// Moves writes of preserved registers from the first blocks into the only successor that reads them.
fn sink_past_early_exits(function: &mut MachineFunction, context: &Context, preserved: RegUnits) {
    let info = context.target.info();
    let mut liveness = Liveness::without_preserved(function, context);
    let mut block = function.cfg.entry();
    for _ in 0..SINK_DEPTH {
        let (Exit::Branch(Reg::Phys(predicate)), &[first, second]) =
            (function.blocks[block].exit, function.cfg.succs(block))
        else {
            return;
        };
        let (into, other) = if liveness.live_in(first) & preserved != 0 { (first, second) } else { (second, first) };
        if liveness.live_in(other) & preserved != 0 || function.cfg.preds(into).len() > 1 {
            return;
        }
        let mut insts = std::mem::take(&mut function.blocks[block].insts);
        read_copies_at_their_sources(function, context, &mut insts, preserved);
        let (mut read_later, mut written_later) = (info.units(predicate) | liveness.live_in(other), 0);
        let (mut sunk, mut kept, mut live) = (Vec::new(), Vec::new(), liveness.live_in(into));
        for inst in insts.into_iter().rev() {
            let (read, written) = (reads(info, &inst), writes(function, context, &inst));
            if is_pure(info, &inst)
                && written & preserved != 0
                && written & read_later == 0
                && (read | written) & written_later == 0
            {
                live = live & !kills(function, context, &inst) | read;
                sunk.push(inst);
            } else {
                (read_later, written_later) = (read_later | read, written_later | written);
                kept.push(inst);
            }
        }
        kept.reverse();
        function.blocks[block].insts = kept;
        function.blocks[into].insts.splice(0..0, sunk.into_iter().rev());
        liveness.set_live_in(into, live);
        block = into;
    }
}

/// Makes the readers of an argument's copy read the argument, so that the copy is free to sink.
fn read_copies_at_their_sources(
    function: &MachineFunction,
    context: &Context,
    insts: &mut [MachineInst],
    preserved: RegUnits,
) {
    let info = context.target.info();
    let mut copies = Vec::new();
    for inst in insts {
        let described = info.instr(inst.opcode).operands;
        for (operand, desc) in inst.operands.iter_mut().zip(described) {
            if let (Operand::Reg(operand), OperandKind::Use(class)) = (operand, desc.kind)
                && let Some(&(_, from)) = copies.iter().find(|&&(to, _)| Reg::Phys(to) == operand.reg)
                && info.class(class).allocatable.contains(&from)
            {
                operand.reg = Reg::Phys(from);
            }
        }
        let written = writes(function, context, inst);
        copies.retain(|&(to, from)| info.units_of(&[to, from]) & written == 0);
        if let [Operand::Reg(to), Operand::Reg(from)] = inst.operands[..]
            && let (Reg::Phys(to), Reg::Phys(from)) = (to.reg, from.reg)
            && info.units(to) & preserved != 0
            && context.target.copy(to, from).is_some_and(|copy| copy.opcode == inst.opcode)
        {
            copies.push((to, from));
        }
    }
}

fn save_point(function: &mut MachineFunction, context: &Context, preserved: RegUnits) -> Option<Block> {
    let (info, cfg, dominators) = (context.target.info(), &function.cfg, function.cfg.dominators());
    let needs_frame = |inst: &MachineInst| {
        let flags = info.instr(inst.opcode).flags;
        let watched = if flags.intersects(InstrFlags::BRANCH | InstrFlags::RETURN) {
            preserved
        } else {
            preserved | context.target.frame_registers()
        };
        flags.contains(InstrFlags::CALL) || (reads(info, inst) | writes(function, context, inst)) & watched != 0
    };
    let mut needs = SecondaryMap::<Block, bool>::new();
    cfg.blocks().iter().for_each(|&block| needs[block] = function.blocks[block].insts.iter().any(needs_frame));
    let mut framed = needs.clone();
    let mut pending: Vec<Block> = cfg.blocks().iter().copied().filter(|&block| needs[block]).collect();
    let mut save = *pending.first()?;
    let can_duplicate = |block: Block| {
        !needs[block]
            && is_return(function, block)
            && cfg.preds(block).iter().all(|&pred| function.blocks[pred].exit != Exit::Instructions)
    };
    loop {
        while let Some(block) = pending.pop() {
            save = dominators.common_dominator(save, block);
            pending.extend(
                cfg.succs(block)
                    .iter()
                    .filter(|&&succ| !can_duplicate(succ) && !std::mem::replace(&mut framed[succ], true)),
            );
        }
        // The prologue runs once, so no path may come back to it.
        if cfg.preds(save).iter().any(|&pred| framed[pred]) {
            save = dominators.parent(save)?;
        } else if framed[save] {
            break;
        }
        framed[save] = true;
        pending.push(save);
    }
    if save == cfg.entry() || function.blocks[save].frozen {
        return None;
    }
    let is_shared = |&block: &Block| {
        !framed[block] && !dominators.dominates(save, block) && cfg.preds(block).iter().any(|&pred| framed[pred])
    };
    for shared in cfg.blocks().iter().copied().filter(is_shared).collect::<Vec<_>>() {
        let copy = function.cfg.add_block();
        function.blocks[copy] = function.blocks[shared].clone();
        for pred in function.cfg.preds(shared).to_vec().into_iter().filter(|&pred| framed[pred]) {
            function.cfg.redirect_edge(pred, shared, copy);
        }
    }
    Some(save)
}
