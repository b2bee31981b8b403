//! Lays out the stack frame after register allocation, adds the prologue and epilogues, and resolves slots.
//!
//! ```text
//! incoming arguments
//! saved r31:30          <- r30, if the frame is linked
//! callee-saved registers
//! slots, the smallest lowest
//! outgoing arguments    <- r29
//! ```
//!
//! A leaf that needs no r30 or r31 has no link, and without slots or saved registers no frame at all.

use crate::abi::{STACK_ALIGN, VECTOR_BYTES};
use crate::isa::reg::{self, FP, LR, SP};
use crate::isa::{self, Flags, INFO, op};
use cranelift_entity::SecondaryMap;
use hexweave_mir::cfg::Block;
use hexweave_mir::ir::Loc;
use hexweave_mir::machine::{
    Exit, MachineFunction, MachineInst, MemoryRef, Opcode, Operand, PhysReg, RegUnits, Slot, SlotData,
};

/// Holds the address of a slot that its instruction cannot reach.
const SCRATCH: PhysReg = LR;

/// The registers among r29 to r31 that the allocator must leave alone.
pub fn reserved(function: &MachineFunction) -> RegUnits {
    let has_vectors = function.classes.values().any(|&class| INFO.class(class).spill_bytes >= VECTOR_BYTES);
    let needs_link = has_vectors || function.frame.has_dynamic_alloca || !function.frame.slots.is_empty();
    reg::units(SP) | if needs_link || calls(function) { reg::units(reg::pair(30)) } else { 0 }
}

fn insts(function: &MachineFunction) -> impl Iterator<Item = &MachineInst> {
    function.blocks.values().flat_map(|block| &block.insts)
}

fn calls(function: &MachineFunction) -> bool {
    insts(function).any(|inst| isa::try_row(inst.opcode).is_some_and(|row| row.is(Flags::CALL)))
}

fn slot_operand(inst: &MachineInst) -> Option<(usize, Slot, i32)> {
    let as_slot = |(index, operand): (usize, &Operand)| match *operand {
        Operand::Slot(slot, offset) => Some((index, slot, offset)),
        _ => None,
    };
    inst.operands.iter().enumerate().find_map(as_slot)
}

struct Layout {
    /// From the stack pointer, before it is realigned, to the link or the incoming arguments.
    size: i32,
    align: u32,
    is_linked: bool,
    is_dynamic: bool,
    /// Each saved register or pair, in 8 bytes from the top down.
    saved: Vec<(PhysReg, Slot)>,
    /// From the stack pointer, or if negative from the top of the frame.
    offsets: SecondaryMap<Slot, i32>,
}

/// `save` dominates every use of the frame and of the `written` callee-saved registers, and all that it reaches.
pub fn lower(function: &mut MachineFunction, written: RegUnits, save: Block) {
    if function.attributes.naked {
        return;
    }
    let layout = Layout::new(function, written);
    if layout.size == 0 && !layout.is_linked && function.frame.slots.is_empty() {
        return;
    }
    let save = if layout.is_dynamic { function.cfg.entry() } else { save };
    for &block in function.cfg.blocks() {
        let is_exit = function.cfg.succs(block).is_empty() && function.cfg.dominators().dominates(save, block);
        let data = &mut function.blocks[block];
        let mut code = Code { insts: Vec::with_capacity(data.insts.len()), loc: function.loc };
        if block == save {
            layout.prologue(&mut code);
        }
        for inst in std::mem::take(&mut data.insts) {
            layout.resolve(inst, &function.frame.slots, &mut code);
        }
        let leaves = |inst: &mut MachineInst| matches!(inst.opcode, op::J2_jump | op::J2_jumpr);
        if let Some(exit) = code.insts.pop_if(|inst| is_exit && data.exit == Exit::Instructions && leaves(inst)) {
            layout.epilogue(exit, &mut code);
        }
        data.insts = code.insts;
    }
}

struct Code {
    insts: Vec<MachineInst>,
    loc: Loc,
}

impl Code {
    fn push(&mut self, opcode: Opcode, operands: &[Operand]) -> &mut MachineInst {
        self.insts.push_mut(MachineInst { loc: self.loc, ..MachineInst::described(&INFO, opcode, operands) })
    }

    fn immediate(&mut self, opcode: Opcode, to: PhysReg, from: PhysReg, number: i32) {
        self.push(opcode, &[Operand::def(to), Operand::read(from), Operand::Imm(number)]);
    }
}

impl Layout {
    fn new(function: &mut MachineFunction, written: RegUnits) -> Self {
        let is_dynamic = function.frame.has_dynamic_alloca;
        let slots = &mut function.frame.slots;
        let mut locals: Vec<_> = slots.iter().filter(|(_, slot)| slot.incoming_offset.is_none()).collect();
        locals.sort_by_key(|(_, slot)| (slot.size, slot.align));
        let align = locals.iter().map(|(_, slot)| slot.align).fold(STACK_ALIGN, u32::max);
        let (mut offsets, mut end) = (SecondaryMap::new(), function.frame.outgoing_bytes);
        for (slot, data) in locals {
            // Under a moving stack pointer, a slot has slack and is aligned at each use.
            let slack = if is_dynamic { data.align.saturating_sub(STACK_ALIGN) } else { 0 };
            end = end.next_multiple_of(data.align.max(1) - slack);
            offsets[slot] = (end + slack) as i32;
            end += data.size + slack;
        }
        let mut saved = Vec::new();
        for low in (16..28).step_by(2).filter(|&low| written & reg::units(reg::pair(low)) != 0) {
            let slot = slots.push(SlotData { size: 8, align: 8, incoming_offset: None });
            saved.push((reg::pair(low), slot));
            offsets[slot] = -8 * saved.len() as i32;
        }
        let size = (end.next_multiple_of(STACK_ALIGN) + 8 * saved.len() as u32) as i32;
        let is_short = |inst: &MachineInst| {
            slot_operand(inst).is_some_and(|(at, ..)| !isa::row(inst.opcode).accepts(at, -1 << 20))
        };
        let is_linked = is_dynamic
            || align > STACK_ALIGN
            || written & reg::units(reg::pair(30)) != 0
            || calls(function)
            || insts(function).any(is_short);
        Self { size, align, is_linked, is_dynamic, saved, offsets }
    }

    fn is_realigned(&self) -> bool {
        self.align > STACK_ALIGN
    }

    /// The register and distance that reach a place `depth` bytes below the top of the frame.
    fn below_top(&self, depth: i32) -> (PhysReg, i32) {
        if self.is_dynamic || self.is_realigned() { (FP, -depth) } else { (SP, self.size - depth) }
    }

    fn resolve(&self, mut inst: MachineInst, slots: &cranelift_entity::PrimaryMap<Slot, SlotData>, code: &mut Code) {
        if let Some((index, slot, extra)) = slot_operand(&inst) {
            code.loc = inst.loc;
            let row = isa::row(inst.opcode);
            let (mut base, mut offset) = match slots[slot].incoming_offset {
                Some(offset) => self.below_top(-offset - if self.is_linked { 8 } else { 0 }),
                None if self.is_dynamic => self.below_top(self.size - self.offsets[slot]),
                None => (SP, self.offsets[slot]),
            };
            if self.is_dynamic && slots[slot].align > STACK_ALIGN && slots[slot].incoming_offset.is_none() {
                code.immediate(op::A2_addi, SCRATCH, base, offset);
                code.immediate(op::A2_andir, SCRATCH, SCRATCH, -(slots[slot].align as i32));
                (base, offset) = (SCRATCH, 0);
            }
            offset += extra;
            let unit = if row.is_hvx() { VECTOR_BYTES as i32 } else { 1 };
            if offset % unit != 0 || !row.accepts(index, (offset / unit).into()) {
                code.immediate(op::A2_addi, SCRATCH, base, offset);
                (base, offset) = (SCRATCH, 0);
            }
            inst.operands[index - 1] = Operand::read(base);
            inst.operands[index] = Operand::Imm(offset / unit);
        }
        code.insts.push(inst);
    }

    fn prologue(&self, code: &mut Code) {
        let mut remaining = self.size;
        if self.is_linked {
            let allocated = if isa::row(op::S2_allocframe).fits(2, self.size.into()) { self.size } else { 0 };
            code.immediate(op::S2_allocframe, SP, SP, allocated);
            remaining -= allocated;
        }
        if remaining > 0 {
            code.immediate(op::A2_addi, SP, SP, -remaining);
        }
        if self.is_realigned() {
            code.immediate(op::A2_andir, SP, SP, -(self.align as i32));
        }
        for &(pair, slot) in &self.saved {
            let (base, offset) = self.saved_at(slot);
            let operands = [Operand::read(base), Operand::Imm(offset), Operand::read(pair)];
            code.push(op::S2_storerd_io, &operands).memory = MemoryRef::Spill(slot);
        }
    }

    /// The stack pointer has the short encodings, but not the reach.
    fn saved_at(&self, slot: Slot) -> (PhysReg, i32) {
        let is_far = self.is_linked && !isa::row(op::S2_storerd_io).fits(1, self.size.into());
        if is_far { (FP, self.offsets[slot]) } else { self.below_top(-self.offsets[slot]) }
    }

    fn epilogue(&self, mut exit: MachineInst, code: &mut Code) {
        code.loc = exit.loc;
        for &(pair, slot) in &self.saved {
            let (base, offset) = self.saved_at(slot);
            let operands = [Operand::def(pair), Operand::read(base), Operand::Imm(offset)];
            code.push(op::L2_loadrd_io, &operands).memory = MemoryRef::Spill(slot);
        }
        let unlink = [Operand::def(reg::pair(30)), Operand::read(FP)];
        if !self.is_linked {
            if self.size > 0 {
                code.immediate(op::A2_addi, SP, SP, self.size);
            }
        } else if exit.opcode == op::J2_jumpr && exit.operands[0].reg() == Some(LR.into()) {
            exit.opcode = op::L4_return;
            exit.operands[0] = unlink[1];
            exit.operands.insert(0, unlink[0]);
        } else {
            code.push(op::L2_deallocframe, &unlink);
        }
        // What the caller is owed is live until here.
        exit.operands.extend(self.saved.iter().map(|&(pair, _)| Operand::read(pair)));
        code.insts.push(exit);
    }
}
