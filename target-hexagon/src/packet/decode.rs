//! Turns words back into a packet.

use super::arrange::{PARSE_DUPLEX, PARSE_END, PARSE_LOOP_END, PARSE_SHIFT};
use super::shorten::{DUPLEX_CLASS_MASK, DUPLEX_CLASSES, DUPLEX_HALF_SHIFTS};
use super::{MAX_WORDS, Packet};
use crate::isa::{
    self, AddressMode, EXTENDER_MASK, FieldKind, Instruction, Kind, MAX_OPERANDS, Role, Row, UNEXTENDED_BITS, extract,
    reg, register_value,
};

/// A packet in the order of its words. The target of a branch is its distance from the start of the packet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decoded {
    pub packet: Packet,
    pub bytes: usize,
}

/// The packet at the start of `bytes`, or `None` if it is cut short or holds a word that no row describes.
pub fn decode(bytes: &[u8]) -> Option<Decoded> {
    let mut packet = Packet::default();
    let mut extender = None;
    for (index, word) in bytes.as_chunks().0.iter().take(MAX_WORDS).enumerate() {
        let word = u32::from_le_bytes(*word);
        let parse = word >> PARSE_SHIFT & 3;
        if parse == PARSE_LOOP_END && index < 2 {
            packet.ends_loop[index] = true;
        }
        if parse == PARSE_DUPLEX {
            let groups = DUPLEX_CLASSES.get(extract(word, DUPLEX_CLASS_MASK) as usize)?;
            for (group, shift) in groups.iter().zip(DUPLEX_HALF_SHIFTS) {
                let in_group = |row: &Row| row.name().starts_with(group);
                packet.instructions.push(instruction(word >> shift, extender.take(), in_group, &[])?);
            }
        } else if word >> 28 == 0 {
            if extender.replace(extract(word, EXTENDER_MASK) << UNEXTENDED_BITS).is_some() {
                return None;
            }
        } else {
            // One encoding is relative to GP when plain, and absolute when extended.
            let excluded = if extender.is_some() { AddressMode::GlobalPointer } else { AddressMode::Absolute };
            let is_twin = |row: &Row| row.mode == Some(excluded) && row.guard.is_none();
            let is_whole = |row: &Row| row.kind != Kind::Sub && !is_twin(row);
            packet.instructions.push(instruction(word, extender.take(), is_whole, &packet.instructions)?);
        }
        if parse == PARSE_DUPLEX || parse == PARSE_END {
            return extender.is_none().then_some(Decoded { packet, bytes: 4 * (index + 1) });
        }
    }
    None
}

fn instruction(
    word: u32,
    extender: Option<u32>,
    is_candidate: impl Fn(&Row) -> bool,
    earlier: &[Instruction],
) -> Option<Instruction> {
    let describes = |row: &Row| word & row.fixed_mask == row.bits && is_candidate(row);
    let opcode = isa::opcodes().find(|&opcode| describes(isa::row(opcode)))?;
    let row = isa::row(opcode);
    if extender.is_some() && row.extendable.is_none() {
        return None;
    }
    let mut values = [0; MAX_OPERANDS];
    for (index, field) in row.fields().iter().enumerate() {
        let bits = extract(word, field.mask);
        values[index] = match (field.kind, extender) {
            _ if row.new_value_operand == Some(index as u8) => new_value(row, bits, earlier)?,
            (FieldKind::Register { role: Role::Tied(def), .. }, _) => values[usize::from(def)],
            (FieldKind::Register { class, .. }, _) => register_value(class.decode(bits)),
            (FieldKind::Immediate(immediate), Some(upper)) if immediate.extendable => {
                (upper | (bits % (1 << UNEXTENDED_BITS))).cast_signed()
            }
            (FieldKind::Immediate(immediate), _) => {
                let unused = if immediate.signed { 32 - immediate.bits } else { 0 };
                (bits << unused).cast_signed() >> unused << immediate.shift
            }
        };
    }
    Some(Instruction { opcode, values, reference: None, extended: extender.is_some() })
}

/// The register that the field of a new-value operand stands for.
fn new_value(consumer: &Row, field: u32, earlier: &[Instruction]) -> Option<i32> {
    let mut counted = earlier.iter().rev().filter(|other| !consumer.is_hvx() || other.row().is_hvx());
    let result = counted.nth((field as usize >> 1).checked_sub(1)?)?.defs().next()?;
    Some(register_value(reg::halves(result).map_or(result, |halves| halves[field as usize & 1])))
}
