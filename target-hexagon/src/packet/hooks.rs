//! The packet rules as the schedulers see them.

use hexweave_mir::machine::{MachineInst, Opcode, Operand, PhysReg, Reg, RegUnits, Timing};
use hexweave_mir::target::packets::{PacketRules, PacketState};

use super::Resources;
use super::check::produces_new_value;
use crate::Hexagon;
use crate::isa::reg::{self, File};
use crate::isa::{self, Class, Field, FieldKind, Flags, IMPLICIT_READ, IMPLICIT_WRITE, Kind, Role, Row, op};

/// Stands in for anything that needs a packet to itself.
const LONER: Opcode = op::Y2_isync;
/// The width of the offset of a call or plain jump, which the linker can always make reach.
pub(crate) const FAR_BRANCH_BITS: u8 = 22;

/// Whether the instruction takes an extender. Branches to blocks get theirs when they are emitted, and a stack
/// slot is taken to be near.
pub(crate) fn needs_extender(row: &Row, operands: &[Operand]) -> bool {
    let Some(index) = row.extendable.map(usize::from) else { return false };
    let is_target = || row.immediate(index).filter(|field| field.pc_relative);
    match operands[index] {
        Operand::Imm(number) => !row.fits(index, number.into()),
        Operand::Label { .. } => is_target().is_none_or(|field| field.bits < FAR_BRANCH_BITS),
        // A far `spNloop0` could not be moved out of a full packet, as `loop0` can.
        Operand::Block(_) => is_target().is_none() || row.is(Flags::LATE),
        Operand::Slot(..) | Operand::Reg(_) => false,
    }
}

fn first_register(inst: &MachineInst) -> Option<PhysReg> {
    if let Reg::Phys(reg) = inst.operands.first()?.reg()? { Some(reg) } else { None }
}

/// Whether it writes a control register that other instructions change unseen.
fn writes_hidden_state(inst: &MachineInst) -> bool {
    const HIDDEN: RegUnits = reg::units(reg::cpair(0)) | reg::units(reg::cpair(2)) | reg::units(reg::USR);
    [op::A2_tfrrcr, op::A4_tfrpcp].contains(&inst.opcode)
        && first_register(inst).is_some_and(|reg| reg::units(reg) & HIDDEN != 0)
}

fn field(opcode: Opcode, operand: usize) -> Option<&'static Field> {
    isa::try_row(opcode)?.fields().get(operand)
}

fn timing(field: Option<&Field>) -> Option<Timing> {
    if let FieldKind::Register { timing, .. } = field?.kind { Some(timing) } else { None }
}

fn is_vector(field: Option<&Field>) -> bool {
    matches!(field.and_then(Field::class), Some(Class::Vector | Class::VectorPair | Class::VectorPredicate))
}

impl PacketRules for Hexagon {
    fn try_add(&self, packet: &mut PacketState, inst: &MachineInst) -> bool {
        let (opcode, extended) = match inst.opcode {
            Opcode::UNDEF | Opcode::ARGUMENTS => return true,
            Opcode::COPY | Opcode::PAIR => match first_register(inst).map(|reg| reg::locate(reg).0) {
                Some(File::Vector) => (op::V6_vassign, false),
                Some(File::VectorPair) => (op::V6_vcombine, false),
                _ => (op::A2_tfr, false),
            },
            opcode if opcode.is_pseudo() || writes_hidden_state(inst) => (LONER, false),
            opcode => (opcode, needs_extender(isa::row(opcode), &inst.operands)),
        };
        Resources::from(*packet).with(opcode, extended).map(|used| *packet = used.into()).is_ok()
    }

    fn try_end_loop(&self, packet: &mut PacketState, level: u8) -> bool {
        Resources::from(*packet).ending_loop(level.into()).map(|used| *packet = used.into()).is_ok()
    }

    fn latency(&self, producer: Opcode, def: usize, consumer: Opcode, operand: usize) -> u32 {
        let (written, read) = (field(producer, def), field(consumer, operand));
        // An extra operand, such as a call's argument, is not read by the instruction itself.
        if read.is_none() && isa::try_row(consumer).is_some_and(|row| row.implicit_reads().is_empty()) {
            return 1;
        }
        let (copy_writes, copy_reads) = match is_vector(written) || is_vector(read) {
            true => (timing(field(op::V6_vassign, 0)), timing(field(op::V6_vassign, 1))),
            false => (None, None),
        };
        let write = timing(written).or(copy_writes).unwrap_or(IMPLICIT_WRITE);
        isa::latency(write, timing(read).or(copy_reads).unwrap_or(IMPLICIT_READ))
    }

    fn forwarded(
        &self,
        producer: &MachineInst,
        def: usize,
        consumer: &MachineInst,
        operand: usize,
    ) -> Option<(Opcode, Opcode)> {
        let (giver, taker) = (isa::try_row(producer.opcode)?, isa::try_row(consumer.opcode)?);
        let (written, read) = (giver.fields().get(def)?.class()?, taker.fields().get(operand)?);
        let unchanged = (read.role() == Some(Role::New)).then_some(consumer.opcode);
        if giver.is(Flags::PREDICATED | Flags::SOLO) {
            return None;
        }
        if taker.guard == Some(operand as u8) {
            let in_time = written == Class::Predicate && !giver.is(Flags::LATE);
            return Some((producer.opcode, unchanged.or(taker.dot_new()).filter(|_| in_time)?));
        }
        if def != 0 {
            return None;
        }
        if let Some(opcode) = unchanged.or(taker.new_value()) {
            let fresh = isa::row(opcode);
            let valid = fresh.new_value_operand == Some(operand as u8) && produces_new_value(giver, fresh);
            return valid.then_some((producer.opcode, opcode));
        }
        let current = if giver.is(Flags::CUR | Flags::TMP) { producer.opcode } else { giver.cur()? };
        (taker.kind == Kind::Hvx && read.role() == Some(Role::Use)).then_some((current, consumer.opcode))
    }
}
