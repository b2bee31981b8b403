//! What an instruction reads, writes and orders, for every pass that moves or deletes one.

use cranelift_entity::SecondaryMap;
use hexweave_mir::cfg::{Block, Loop};
use hexweave_mir::context::Context;
use hexweave_mir::machine::{
    Exit, InstrFlags, MachineFunction, MachineInst, MemoryRef, Opcode, Operand, Reg, RegBank, RegUnits, TargetInfo,
};

pub const ACCESSES: InstrFlags = InstrFlags::LOAD.union(InstrFlags::STORE);
pub const LEAVES: InstrFlags = InstrFlags::BRANCH.union(InstrFlags::RETURN);
/// Instructions with none of these flags only compute their results.
pub const IMPURE: InstrFlags =
    ACCESSES.union(LEAVES).union(InstrFlags::CALL).union(InstrFlags::SIDE_EFFECTS).union(InstrFlags::SOLO);

/// Whether an instruction only computes its explicit results, from operands that are not control registers.
pub fn is_pure(info: &TargetInfo, inst: &MachineInst) -> bool {
    let desc = info.instr(inst.opcode);
    !desc.flags.intersects(IMPURE) && desc.implicit_defs.is_empty() && !names_control_register(info, inst)
}

pub fn names_control_register(info: &TargetInfo, inst: &MachineInst) -> bool {
    let mut physical = inst.regs().filter_map(|(_, operand)| operand.reg.phys());
    physical.any(|reg| info.class(info.register(reg).class).bank == RegBank::Control)
}

/// Whether an instruction gives one virtual register the same value wherever it stands: a number or an address.
pub fn is_constant(info: &TargetInfo, inst: &MachineInst) -> bool {
    let is_slot_address = inst.operands.iter().any(|operand| matches!(operand, Operand::Slot(..)));
    let is_input = |operand: &Operand| match operand {
        Operand::Reg(operand) => !operand.is_def() && operand.reg.phys().is_some() && is_slot_address,
        _ => true,
    };
    match inst.operands.split_first() {
        Some((Operand::Reg(def), inputs)) => {
            !inst.opcode.is_pseudo()
                && def.is_def()
                && def.reg.virt().is_some()
                && def.fixed.is_none()
                && !inputs.is_empty()
                && inputs.iter().all(is_input)
                && is_pure(info, inst)
        }
        _ => false,
    }
}

/// The units that an instruction changes without an operand to show it.
pub fn clobbers(function: &MachineFunction, context: &Context, inst: &MachineInst) -> RegUnits {
    let info = context.target.info();
    let desc = info.instr(inst.opcode);
    let index = || inst.operands[0].imm().expect("the first operand is an index") as usize;
    match inst.opcode {
        Opcode::INLINE_ASM => function.assembly[index()].clobbers,
        Opcode::REGION => {
            function.regions[index()].insts().fold(0, |units, inst| units | writes(function, context, inst))
        }
        _ if desc.flags.contains(InstrFlags::CALL) => context.target.caller_saved() | info.units_of(desc.implicit_defs),
        _ => info.units_of(desc.implicit_defs),
    }
}

fn physical_units(info: &TargetInfo, regs: impl Iterator<Item = Reg>) -> RegUnits {
    regs.filter_map(Reg::phys).fold(0, |units, reg| units | info.units(reg))
}

/// The units that an instruction may write.
pub fn writes(function: &MachineFunction, context: &Context, inst: &MachineInst) -> RegUnits {
    physical_units(context.target.info(), inst.defs()) | clobbers(function, context, inst)
}

pub fn reads(info: &TargetInfo, inst: &MachineInst) -> RegUnits {
    physical_units(info, inst.uses()) | info.units_of(info.instr(inst.opcode).implicit_uses)
}

/// Whether two accesses may touch one byte when no back edge is taken between them.
pub fn may_overlap(function: &MachineFunction, first: MemoryRef, second: MemoryRef) -> bool {
    match (first, second) {
        (MemoryRef::Constant, _) | (_, MemoryRef::Constant) => false,
        (MemoryRef::Unknown, _) | (_, MemoryRef::Unknown) => true,
        (MemoryRef::Spill(first), MemoryRef::Spill(second)) => first == second,
        (MemoryRef::Access(first), MemoryRef::Access(second)) => function.memory_facts.may_overlap(first, second),
        (MemoryRef::Spill(_), MemoryRef::Access(_)) | (MemoryRef::Access(_), MemoryRef::Spill(_)) => false,
    }
}

/// Whether two accesses, one of them a store, must stay in this order when no back edge is taken between them.
pub fn must_follow(function: &MachineFunction, earlier: MemoryRef, later: MemoryRef) -> bool {
    match (earlier, later) {
        (MemoryRef::Access(earlier), MemoryRef::Access(later)) => function.memory_facts.must_follow(earlier, later),
        _ => may_overlap(function, earlier, later),
    }
}

/// Where code goes that must run last in a block: before the instruction that leaves it, if there is one.
pub fn end_of_body(function: &MachineFunction, info: &TargetInfo, block: Block) -> usize {
    let data = &function.blocks[block];
    let leaves = |inst: &MachineInst| info.instr(inst.opcode).flags.intersects(LEAVES);
    data.insts.len() - usize::from(data.exit == Exit::Instructions && data.insts.last().is_some_and(leaves))
}

/// The allocatable units that a call leaves unchanged.
pub fn callee_saved(context: &Context) -> RegUnits {
    let info = context.target.info();
    info.classes.iter().fold(0, |units, class| units | info.units_of(class.allocatable))
        & !context.target.caller_saved()
}

/// For each loop, whether it or a loop inside it calls.
pub fn loops_with_calls(function: &MachineFunction, info: &TargetInfo) -> SecondaryMap<Loop, bool> {
    let (loops, mut has_call) = (function.cfg.loops(), SecondaryMap::new());
    for (block, id) in function.cfg.blocks().iter().filter_map(|&block| Some((block, loops.loop_of(block)?))) {
        if function.blocks[block].insts.iter().any(|inst| info.instr(inst.opcode).flags.contains(InstrFlags::CALL)) {
            loops.ancestors(id).for_each(|id| has_call[id] = true);
        }
    }
    has_call
}
