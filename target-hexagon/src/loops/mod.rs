//! Hexagon's hardware loops, and what the modulo scheduler asks about its instructions.

mod compute;
mod meaning;
mod resources;

use crate::Hexagon;
use crate::isa::{self, AddressMode, Flags, INFO, Instruction, class, op};
use crate::packet::{MAX_WORDS, Packet};
use compute::Builder;
use hexweave_mir::cfg::Block;
use hexweave_mir::machine::{MachineFunction, MachineInst, Opcode, Operand, Part, Reg, RegClass};
use hexweave_mir::target::loops::{Computation, Demand, Input, LoopHooks, OffsetAddress, Resource};

/// For each level, the set-up with its count in a register and the one with an immediate.
const SETUPS: [[Opcode; 2]; 2] = [[op::J2_loop0r, op::J2_loop0i], [op::J2_loop1r, op::J2_loop1i]];

impl LoopHooks for Hexagon {
    fn loop_levels(&self) -> u8 {
        SETUPS.len() as u8
    }

    fn set_up_loop(
        &self,
        function: &mut MachineFunction,
        out: &mut Vec<MachineInst>,
        level: u8,
        start: Block,
        trips: Input,
    ) {
        let [from_register, from_immediate] = SETUPS[usize::from(level)];
        let (opcode, count) = match trips {
            Input::Constant(trips) if isa::row(from_immediate).fits(1, trips) => {
                (from_immediate, Operand::Imm(trips as i32))
            }
            _ => (from_register, Operand::read(Builder { function, out }.reg(trips, false))),
        };
        out.push(MachineInst::new(opcode, &[Operand::Block(start), count]));
    }

    fn loop_setup(&self, inst: &MachineInst) -> Option<(u8, Block, Input)> {
        let level = SETUPS.iter().position(|forms| forms.contains(&inst.opcode))?;
        let Operand::Block(start) = inst.operands[0] else { return None };
        Some((level as u8, start, meaning::input(inst.operands[1])?))
    }

    fn compute(
        &self,
        function: &mut MachineFunction,
        out: &mut Vec<MachineInst>,
        wide: bool,
        what: Computation,
    ) -> Reg {
        Builder { function, out }.compute(wide, what)
    }

    fn transfer(&self, class: RegClass, dest: Reg, sources: &[Reg]) -> Option<MachineInst> {
        let (opcode, reads) = match (class, sources) {
            (class::PAIR | class::VECTOR_PAIR, &[Reg::Virt(pair, _)]) => {
                return self.transfer(class, dest, &[Part::Low, Part::High].map(|part| Reg::Virt(pair, part)));
            }
            (class::PAIR, &[low, high]) => (op::A2_combinew, &[high, low][..]),
            (class::VECTOR_PAIR, &[low, high]) => (op::V6_vcombine, &[high, low][..]),
            (class::GENERAL | class::LOW, _) => (op::A2_tfr, sources),
            (class::VECTOR, _) => (op::V6_vassign, sources),
            (class::PREDICATE, &[source]) => (op::C2_or, &[source; 2][..]),
            (class::VECTOR_PREDICATE, &[source]) => (op::V6_pred_or, &[source; 2][..]),
            _ => return None,
        };
        let mut inst = MachineInst::new(opcode, &[Operand::def(dest)]);
        inst.operands.extend(reads.iter().copied().map(Operand::read));
        Some(inst)
    }

    fn offset_address(&self, inst: &MachineInst) -> Option<OffsetAddress> {
        let row = isa::try_row(inst.opcode).filter(|row| row.mode == Some(AddressMode::Offset))?;
        let offset = (0..row.fields().len()).find(|&operand| row.immediate(operand).is_some())?;
        inst.operands[offset].imm()?;
        Some(OffsetAddress { base: offset.checked_sub(1)?, offset, scale: meaning::offset_scale(row) })
    }

    fn transient_load(&self, opcode: Opcode) -> Option<Opcode> {
        let row = isa::try_row(opcode).filter(|row| row.is(Flags::CUR))?;
        row.tmp().or_else(|| isa::row(row.plain_load()?).tmp())
    }

    fn resources(&self) -> &'static [Resource] {
        &resources::RESOURCES
    }

    fn demand(&self, inst: &MachineInst) -> Demand {
        resources::demand(inst)
    }

    fn describe_packet(&self, packet: &[MachineInst]) -> Vec<(String, u8)> {
        let instructions: Vec<Instruction> = packet.iter().map(instruction).collect();
        let ordered = Packet::of(&instructions).in_slot_order().unwrap_or_default();
        // Slots descend in that order, so from the last back each takes the lowest slot that is left.
        let (mut slots, mut lowest) = (vec![None; packet.len()], 0);
        for placed in ordered.iter().rev() {
            let slot = (lowest..MAX_WORDS as u8).find(|slot| placed.row().slots >> slot & 1 == 1).unwrap_or(lowest);
            if let Some(index) =
                (0..packet.len()).find(|&index| instructions[index] == *placed && slots[index].is_none())
            {
                slots[index] = Some(slot);
            }
            lowest = slot + 1;
        }
        instructions.iter().zip(slots).map(|(instruction, slot)| (instruction.to_string(), slot.unwrap_or(0))).collect()
    }
}

/// A symbol stands as zero.
fn instruction(inst: &MachineInst) -> Instruction {
    let value = |operand: &Operand| operand.reg().and_then(Reg::phys).map(isa::register_value).or(operand.imm());
    let described = inst.operands.iter().take(INFO.instr(inst.opcode).operands.len());
    Instruction::new(inst.opcode, &described.map(|operand| value(operand).unwrap_or(0)).collect::<Vec<_>>())
}
