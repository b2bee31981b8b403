//! The packet checker. It knows the rules that `llvm-mc` enforces, and those that only silicon does.

use hexweave_mir::machine::RegUnits;

use super::resources::{ALL_SLOTS, assign_slots};
use super::{Packet, Resources, Violation};
use crate::Hexagon;
use crate::isa::{Class, Flags, Instruction, Kind, Role, Row, op, reg};

const PREDICATES: RegUnits = reg::units(reg::ALL_PREDICATES);

/// Who made a packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Author {
    Compiler,
    /// Users may know that two predicates never hold together, and may count on duplexes to make room.
    User,
}

impl Packet {
    pub fn check(&self, target: &Hexagon, author: Author) -> Result<(), Violation> {
        let mut resources = Resources::default();
        for level in (0..2).filter(|&level| self.ends_loop[level]) {
            resources = resources.ending_loop(level)?;
        }
        let mut written = 0;
        for (index, instruction) in self.instructions.iter().enumerate() {
            check_instruction(instruction, target)?;
            resources = resources.with(instruction.opcode, instruction.extended && author == Author::Compiler)?;
            let units = committed_units(instruction);
            if written & units != 0 {
                self.instructions[..index]
                    .iter()
                    .try_for_each(|other| self.check_writers(other, instruction, author))?;
            }
            written |= units;
            self.check_fresh_operands(instruction)?;
        }
        if self.ordered_memory {
            self.check_ordered_memory(target)?;
        }
        self.check_control_registers(written)
    }

    /// Whether the packet may end a loop that `spNloop0` set up, where the loop itself writes p3.
    pub fn check_pipelined_end(&self) -> Result<(), Violation> {
        let writes_p3 = |instruction: &Instruction| instruction.defined_units() & reg::units(reg::p(3)) != 0;
        if self.instructions.iter().any(writes_p3) { Err(Violation::P3AtLoopEnd) } else { Ok(()) }
    }

    fn check_ordered_memory(&self, target: &Hexagon) -> Result<(), Violation> {
        if target.version < 65 {
            return Err(Violation::Unavailable);
        }
        let rows: Vec<_> = self.instructions.iter().map(Instruction::row).collect();
        assign_slots(&rows, true, ALL_SLOTS).map(|_| ()).ok_or(Violation::Slots)
    }

    fn check_writers(&self, first: &Instruction, second: &Instruction, author: Author) -> Result<(), Violation> {
        let shared = committed_units(first) & committed_units(second);
        if shared == 0 {
            return Ok(());
        }
        if shared & !PREDICATES == 0 && may_auto_and(first) && may_auto_and(second) {
            let forbidden = shared & reg::units(reg::p(3)) != 0 && self.ends_loop.contains(&true);
            return if forbidden { Err(Violation::P3AtLoopEnd) } else { Ok(()) };
        }
        let exclusive = first.guard().zip(second.guard()).is_some_and(|(first, second)| {
            let same_predicate = first.predicate == second.predicate;
            let opposite = same_predicate && first.sense != second.sense;
            match author {
                Author::Compiler => opposite && first.new == second.new,
                Author::User => opposite || !same_predicate,
            }
        });
        if exclusive { Ok(()) } else { Err(Violation::DoubleWrite) }
    }

    fn check_fresh_operands(&self, instruction: &Instruction) -> Result<(), Violation> {
        let row = instruction.row();
        if let Some(guard) = instruction.guard().filter(|guard| guard.new) {
            let units = reg::units(guard.predicate);
            let mut writers = self.instructions.iter().filter(|other| other.defined_units() & units != 0).peekable();
            let in_time =
                |writer: &Instruction| !writer.row().is(Flags::LATE) && writer.defs().any(|reg| reg == guard.predicate);
            if writers.peek().is_none() || !writers.all(in_time) {
                return Err(Violation::NewPredicate);
            }
        }
        if row.new_value_operand.is_some() && producer_of(instruction, &self.instructions).is_none() {
            return Err(Violation::NewValue);
        }
        if row.is(Flags::TMP) {
            let units = reg::units(instruction.reg(0));
            let accumulates = |other: &Instruction| {
                other.accesses().any(|read| matches!(read.role, Role::Tied(_)) && reg::units(read.reg) & units != 0)
            };
            if self.instructions.iter().any(accumulates) {
                return Err(Violation::AccumulatedTemporary);
            }
        }
        Ok(())
    }

    fn check_control_registers(&self, written: RegUnits) -> Result<(), Violation> {
        let loop_units = [reg::cpair(0), reg::cpair(2)].map(reg::units);
        if (0..2).any(|level| self.ends_loop[level] && written & loop_units[level] != 0) {
            return Err(Violation::LoopRegisterAtLoopEnd);
        }
        if written & reg::units(reg::PC) != 0 {
            return Err(Violation::ReadOnly);
        }
        let sets_flag = |instruction: &Instruction| {
            let row = instruction.row();
            row.is(Flags::FLOAT | Flags::SATURATES) || row.implicit_writes().contains(&reg::LC0)
        };
        if written & reg::units(reg::USR) != 0 && self.instructions.iter().any(sets_flag) {
            return Err(Violation::StatusWrite);
        }
        Ok(())
    }
}

fn check_instruction(instruction: &Instruction, target: &Hexagon) -> Result<(), Violation> {
    let row = instruction.row();
    let version = if row.is_hvx() { target.hvx } else { Some(target.version) };
    if !version.is_some_and(|version| row.exists_in(version)) || row.is(Flags::AUDIO) && !target.audio {
        return Err(Violation::Unavailable);
    }
    if instruction.bad_operand().is_some() || instruction.extended && row.extendable.is_none() {
        return Err(Violation::Operand);
    }
    let mut written = 0;
    for units in instruction.defs().map(reg::units) {
        if written & units != 0 {
            return Err(Violation::DoubleWrite);
        }
        written |= units;
    }
    Ok(())
}

/// What the instruction leaves behind after its packet.
fn committed_units(instruction: &Instruction) -> RegUnits {
    let temporary = if instruction.row().is(Flags::TMP) { reg::units(instruction.reg(0)) } else { 0 };
    instruction.defined_units() & !temporary
}

/// Whether its predicate is ANDed with another that the packet writes.
fn may_auto_and(instruction: &Instruction) -> bool {
    let is_transfer = [op::C2_tfrrp, op::A2_tfrrcr, op::A4_tfrpcp].contains(&instruction.opcode);
    !is_transfer && !instruction.row().is(Flags::FLOAT | Flags::LATE)
}

/// Whether the first result of `producer` can feed the new-value operand of `consumer`.
pub(super) fn produces_new_value(producer: &Row, consumer: &Row) -> bool {
    // The first result of a store is its updated address.
    if producer.is(Flags::TMP) || matches!(producer.kind, Kind::Store | Kind::HvxStore) {
        return false;
    }
    let mut results =
        producer.fields().iter().filter(|field| field.role() == Some(Role::Def)).map(|field| field.class());
    match results.next().flatten() {
        Some(Class::General | Class::Short) => !(producer.is(Flags::FLOAT) && consumer.is(Flags::BRANCH)),
        Some(Class::Vector | Class::VectorPair) => results.all(|class| class != Some(Class::Vector)),
        _ => false,
    }
}

/// The position of the instruction that gives `consumer` its new value.
pub(super) fn producer_of(consumer: &Instruction, instructions: &[Instruction]) -> Option<usize> {
    let wanted = reg::units(consumer.reg(consumer.row().new_value_operand?.into()));
    instructions.iter().position(|producer| {
        let gathers = wanted == reg::units(reg::VTMP) && producer.defined_units() & wanted != 0;
        let produces = produces_new_value(producer.row(), consumer.row()) && reg::units(producer.reg(0)) & wanted != 0;
        (gathers || produces) && (producer.guard().is_none() || producer.guard() == consumer.guard())
    })
}
