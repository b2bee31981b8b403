//! Overlaps the trips of a hardware loop that has an early exit.
//!
//! The packet that ends a hardware loop cannot hold a jump, so such a loop wastes a packet on each trip, and the
//! next trip's loads cannot start before that. Here the loads that begin a trip, and what reads them first, move
//! to the end of the trip before. They still follow its exit, so nothing is read that the source would not read.
//!
//! ```text
//!   header: first; rest; exit?            first; one trip? --------------+
//!   latch:  tail; endloop          ==>    header: rest; exit?            |
//!                                         latch:  tail; first; endloop   |
//!                                         rest; exit?; tail  <-----------+
//! ```

use super::code::Code;
use crate::machine::clean::remove_dead_code;
use crate::machine::effects::{IMPURE, is_pure};
use cranelift_entity::SecondaryMap;
use hexweave_mir::cfg::Block;
use hexweave_mir::context::Context;
use hexweave_mir::diagnostic::Diagnostic;
use hexweave_mir::ir::{BinaryOp, IntPredicate};
use hexweave_mir::loop_facts::LoopRole;
use hexweave_mir::machine::loops::Definitions;
use hexweave_mir::machine::{
    Exit, InstrFlags, MachineFunction, MachineInst, MemoryRef, Part, Phi, Reg, Stage, VirtReg,
};
use hexweave_mir::target::loops::Input;
use rustc_hash::FxHashMap;
use smallvec::smallvec;

/// One packet a trip is not worth a second copy of a longer body.
const MAX_INSTS: usize = 24;
const MIN_TRIPS: u32 = 8;

struct Plan {
    header: Block,
    latch: Block,
    /// For each instruction of the header, whether it moves.
    moves: Vec<bool>,
    /// The blocks after the early exit and after the last trip.
    exits: [Block; 2],
    /// The blocks outside the loop that read its values: in the given argument of a phi, or else anywhere.
    /// Each comes with the exit that leads to it.
    readers: Vec<(Block, Option<usize>, usize)>,
    is_possible: bool,
}

pub fn run(function: &mut MachineFunction, context: &Context) -> Result<(), Diagnostic> {
    if function.stage != Stage::Ssa || function.attributes.optimize_for_size {
        return Ok(());
    }
    let mut plans: Vec<Plan> = function.cfg.all_blocks().filter_map(|latch| plan(function, context, latch)).collect();
    if plans.is_empty() {
        return Ok(());
    }
    find_readers(function, &mut plans);
    plans.iter().filter(|plan| plan.is_possible).for_each(|plan| rotate(function, context, plan));
    remove_dead_code(function, context.target.info());
    Ok(())
}

fn plan(function: &MachineFunction, context: &Context, latch: Block) -> Option<Plan> {
    let (cfg, info, tail) = (&function.cfg, context.target.info(), &function.blocks[latch]);
    let (Exit::EndLoop(0), &[header, after]) = (tail.exit, cfg.succs(latch)) else { return None };
    let head = &function.blocks[header];
    let is_two_blocks = cfg.preds(latch) == [header] && cfg.preds(header).len() == 2 && tail.phis.is_empty();
    let is_hot = head.facts.role == LoopRole::Main && head.facts.max_trips.is_none_or(|most| most >= MIN_TRIPS);
    if !is_two_blocks
        || !is_hot
        || !matches!(head.exit, Exit::Branch(_))
        || head.insts.len() + tail.insts.len() > MAX_INSTS
    {
        return None;
    }
    let is_plain =
        |inst: &MachineInst| !info.instr(inst.opcode).flags.intersects(IMPURE - InstrFlags::LOAD - InstrFlags::STORE);
    if !head.insts.iter().chain(&tail.insts).all(|inst| is_plain(inst) && inst.defs().all(|reg| reg.virt().is_some())) {
        return None;
    }
    // For each result of the header, how many instructions lie between it and a load that moves; none if it stays.
    let mut depths = FxHashMap::<VirtReg, Option<u32>>::default();
    let (mut moves, mut memory_changed) = (Vec::new(), false);
    for inst in &head.insts {
        let flags = info.instr(inst.opcode).flags;
        memory_changed |= flags.contains(InstrFlags::STORE)
            || (flags.contains(InstrFlags::LOAD) && inst.memory == MemoryRef::Unknown);
        let mut inputs = inst.uses().filter_map(|reg| depths.get(&reg.virt()?).copied()).peekable();
        let depth = match inputs.peek() {
            None => (flags.contains(InstrFlags::LOAD) && !memory_changed).then_some(0),
            Some(_) => (is_pure(info, inst) && inputs.all(|depth| depth == Some(0))).then_some(1),
        };
        // The exit's own condition is best computed in the packet of its jump.
        let depth = depth.filter(|_| inst.defs().all(|reg| head.exit != Exit::Branch(reg)));
        depths.extend(inst.defs().filter_map(Reg::virt).map(|reg| (reg, depth)));
        moves.push(depth.is_some());
    }
    let early = cfg.succs(header)[1 - cfg.succ_index(header, latch)];
    let entering = cfg.preds(header)[1 - cfg.pred_index(header, latch)];
    let is_set_up = function.blocks[entering].insts.iter().any(|inst| is_setup_of(context, inst, header));
    let plan = Plan { header, latch, moves, exits: [early, after], readers: Vec::new(), is_possible: true };
    (is_set_up && early != header && plan.moves.contains(&true)).then_some(plan)
}

fn is_setup_of(context: &Context, inst: &MachineInst, header: Block) -> bool {
    context.target.loop_setup(inst).is_some_and(|(_, start, _)| start == header)
}

/// A loop stays as it is if a value of it is read where either exit may lead, or in another such loop.
fn find_readers(function: &MachineFunction, plans: &mut [Plan]) {
    let (cfg, definitions) = (&function.cfg, Definitions::new(function));
    let mut owners = SecondaryMap::<Block, Option<usize>>::new();
    for (index, plan) in plans.iter().enumerate() {
        (owners[plan.header], owners[plan.latch]) = (Some(index), Some(index));
    }
    for &block in cfg.blocks() {
        let data = &function.blocks[block];
        let condition = if let Exit::Branch(condition) = data.exit { Some(condition) } else { None };
        let in_phis =
            data.phis.iter().flat_map(|phi| phi.args.iter().copied().zip(cfg.preds(block).iter().copied().map(Some)));
        for (reg, pred) in
            data.insts.iter().flat_map(MachineInst::uses).chain(condition).map(|reg| (reg, None)).chain(in_phis)
        {
            let owner = reg
                .virt()
                .and_then(|reg| owners[definitions.site(reg)?.0])
                .filter(|&owner| owners[block] != Some(owner));
            let Some(plan) = owner.map(|owner| &mut plans[owner]) else { continue };
            let follows = |&exit: &usize| match (pred, plan.exits[exit]) {
                (Some(pred), _) if pred == plan.header || pred == plan.latch => pred == [plan.header, plan.latch][exit],
                (_, after) => cfg.preds(after).len() == 1 && cfg.dominators().dominates(after, pred.unwrap_or(block)),
            };
            let is_in_other = owners[block].is_some()
                || pred.is_some_and(|pred| owners[pred].is_some_and(|other| Some(other) != owner));
            match (0..2).find(follows).filter(|_| !is_in_other) {
                Some(exit) => plan.readers.push((block, pred.map(|pred| cfg.pred_index(block, pred)), exit)),
                None => plan.is_possible = false,
            }
        }
    }
    for plan in plans {
        plan.readers.dedup();
        let entering = cfg.preds(plan.header)[1 - cfg.pred_index(plan.header, plan.latch)];
        let touches_other = plan.exits.iter().chain([&entering]).any(|&block| owners[block].is_some());
        // The count of a later loop is read in a block that rotating that loop would change.
        let sets_up_loop = |block| cfg.succs(block).iter().any(|&succ| owners[succ].is_some() && succ != plan.header);
        plan.is_possible &= !touches_other && !plan.readers.iter().any(|&(block, ..)| sets_up_loop(block));
    }
}

/// The names of a loop's registers in one copy of its code.
#[derive(Clone, Default)]
struct Names(FxHashMap<VirtReg, Reg>);

impl Names {
    fn of(&self, reg: Reg) -> Reg {
        match (reg, reg.virt().and_then(|reg| self.0.get(&reg))) {
            (Reg::Virt(_, part), Some(&Reg::Virt(new, Part::Whole))) => Reg::Virt(new, part),
            (_, new) => new.copied().unwrap_or(reg),
        }
    }

    fn copy(&mut self, function: &mut MachineFunction, insts: &[MachineInst], into: Block) {
        for mut inst in insts.iter().cloned() {
            for operand in inst.regs_mut() {
                if let (Some(old), true) = (operand.reg.virt(), operand.is_def()) {
                    self.0.insert(old, function.new_reg(function.classes[old]).into());
                }
                operand.reg = self.of(operand.reg);
            }
            inst.memory = inst.memory.in_any_trip();
            function.blocks[into].insts.push(inst);
        }
    }

    /// Gives a block with two predecessors a phi for each of these registers.
    fn merge(function: &mut MachineFunction, block: Block, regs: &[VirtReg], sides: [&Self; 2]) -> Self {
        let phi = |&reg: &VirtReg| {
            let dest = function.new_reg(function.classes[reg]);
            function.blocks[block]
                .phis
                .push(Phi { dest, args: sides.iter().map(|side| side.of(reg.into())).collect() });
            (reg, dest.into())
        };
        Self(regs.iter().map(phi).collect())
    }
}

fn rotate(function: &mut MachineFunction, context: &Context, plan: &Plan) {
    let &Plan { header, latch, .. } = plan;
    let (back, unchanged) = (function.cfg.pred_index(header, latch), Names::default());
    let entering = function.cfg.preds(header)[1 - back];
    let setups = &mut function.blocks[entering].insts;
    let setup =
        setups.remove(setups.iter().position(|inst| is_setup_of(context, inst, header)).expect("the plan found it"));
    let (_, _, trips) = context.target.loop_setup(&setup).expect("it is a set-up");
    let (phis, tail) = (std::mem::take(&mut function.blocks[header].phis), function.blocks[latch].insts.clone());
    let pick = |moves| {
        let insts = function.blocks[header].insts.iter().zip(&plan.moves);
        insts.filter(|&(_, &moved)| moved == moves).map(|(inst, _)| inst.clone()).collect::<Vec<_>>()
    };
    let (first, rest) = (pick(true), pick(false));
    let defined =
        |insts: &[MachineInst]| insts.iter().flat_map(MachineInst::defs).filter_map(Reg::virt).collect::<Vec<_>>();
    let carried: Vec<VirtReg> = phis.iter().map(|phi| phi.dest).chain(defined(&first)).collect();

    let before = function.split_edge(entering, header);
    let [entered, again] = [(1 - back, before), (back, latch)].map(|(side, block)| {
        let mut names = Names(phis.iter().map(|phi| (phi.dest, phi.args[side])).collect());
        names.copy(function, &first, block);
        names
    });
    function.blocks[header].insts.clone_from(&rest);
    for block in [header, latch] {
        function.blocks[block].insts.iter_mut().for_each(|inst| inst.memory = inst.memory.in_any_trip());
    }
    for &dest in &carried {
        let mut args = smallvec![entered.of(dest.into()); 2];
        args[back] = again.of(dest.into());
        function.blocks[header].phis.push(Phi { dest, args });
    }
    let mut code = Code::new(function, context.target);
    let (fewer, loops) = (
        code.binary(BinaryOp::Sub, trips, Input::Constant(1)),
        code.compare(IntPredicate::Ugt, trips, Input::Constant(1)),
    );
    code.set_up_loop(0, header, fewer);
    code.append_to(before);
    (function.blocks[before].exit, function.blocks[before].first_successor_percent) = (Exit::Branch(loops), Some(95));
    let facts = &mut function.blocks[header].facts;
    facts.min_trips = facts.min_trips.saturating_sub(1).max(1);

    let last = function.split_edge(latch, plan.exits[1]);
    let last_tail = function.split_edge(last, plan.exits[1]);
    let left_early = function.split_edge(header, plan.exits[0]);
    function.cfg.add_edge(before, last);
    function.cfg.add_edge(last, left_early);
    if function.cfg.succs(header)[0] != latch {
        function.cfg.swap_succs(last);
    }
    let mut names = Names::merge(function, last, &carried, [&again, &entered]);
    names.copy(function, &rest, last);
    let Exit::Branch(condition) = function.blocks[header].exit else { unreachable!("the plan found a branch") };
    function.blocks[last].exit = Exit::Branch(names.of(condition));
    let early = Names::merge(function, left_early, &[carried, defined(&rest)].concat(), [&unchanged, &names]);
    names.copy(function, &tail, last_tail);

    for &(block, argument, exit) in &plan.readers {
        let (names, data) = ([&early, &names][exit], &mut function.blocks[block]);
        if let Some(index) = argument {
            data.phis.iter_mut().for_each(|phi| phi.args[index] = names.of(phi.args[index]));
        } else {
            data.insts
                .iter_mut()
                .flat_map(MachineInst::regs_mut)
                .for_each(|operand| operand.reg = names.of(operand.reg));
            if let Exit::Branch(condition) = &mut data.exit {
                *condition = names.of(*condition);
            }
        }
    }
}
