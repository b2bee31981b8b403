//! Turns a checked packet into words: slot order, compounds, duplexes, padding and parse bits.

use smallvec::SmallVec;

use super::check::producer_of;
use super::resources::{ALL_SLOTS, assign_slots};
use super::shorten::{DUPLEX_CLASS_MASK, DUPLEX_HALF_SHIFTS, compound, duplex_class, sub_instruction};
use super::{MAX_WORDS, Packet, Violation};
use crate::isa::{Flags, Instruction, Row, deposit, op, reg};

pub(super) const PARSE_SHIFT: u32 = 14;
pub(super) const PARSE_DUPLEX: u32 = 0;
const PARSE_CONTINUE: u32 = 1;
pub(super) const PARSE_LOOP_END: u32 = 2;
pub(super) const PARSE_END: u32 = 3;
const SLOTS_BESIDE_DUPLEX: u8 = 0b1100;

type Instructions = SmallVec<[Instruction; 4]>;

/// A packet in the order of its words.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Arrangement {
    pub instructions: Instructions,
    /// If the last two instructions share a word, the class of that duplex.
    duplex: Option<u32>,
    ends_loop: [bool; 2],
}

fn in_slot_order(instructions: &[Instruction], ordered_memory: bool, free: u8) -> Option<Instructions> {
    if instructions.len() > MAX_WORDS {
        return None;
    }
    let rows: SmallVec<[&Row; 4]> = instructions.iter().map(Instruction::row).collect();
    let slots = assign_slots(&rows, ordered_memory, free)?;
    let occupant = |slot| slots[..rows.len()].iter().position(|&taken| taken == slot);
    Some((0..4).rev().filter_map(occupant).map(|index| instructions[index]).collect())
}

impl Packet {
    pub fn branches(&self) -> impl Iterator<Item = &Instruction> {
        self.instructions.iter().filter(|instruction| instruction.row().is(Flags::CHANGES_FLOW))
    }

    /// The packet with one compound, if a jump that `is_near` can be joined with another instruction.
    pub fn compounded(&self, is_near: impl Fn(&Instruction) -> bool) -> Option<Packet> {
        let jumps = self.instructions.iter().enumerate().filter(|(_, jump)| jump.row().is(Flags::BRANCH));
        for (jump_index, jump) in jumps.filter(|(_, jump)| is_near(jump)) {
            for (index, first) in self.instructions.iter().enumerate() {
                let Some(joined) = compound(first, jump) else { continue };
                let mut packet = self.clone();
                packet.instructions[jump_index] = joined;
                packet.instructions.remove(index);
                // The compound cannot stand in for one of two writers, or for the producer of a new value.
                let entangled = packet.instructions.iter().filter(|other| **other != joined).any(|other| {
                    let new_value = other.row().new_value_operand.map(|operand| other.reg(operand.into()));
                    (other.defined_units() | new_value.map_or(0, reg::units)) & first.defined_units() != 0
                });
                if !entangled && in_slot_order(&packet.instructions, self.ordered_memory, ALL_SLOTS).is_some() {
                    return Some(packet);
                }
            }
        }
        None
    }

    /// The fewest words that can carry the packet's parse bits.
    fn least_words(&self) -> usize {
        match self.ends_loop {
            [_, true] => 3,
            [true, false] => 2,
            [false, false] => 1,
        }
    }

    fn with_duplex(&self) -> Option<(Instructions, u32)> {
        if self.instructions.len() < 2 || self.ordered_memory || self.plain_words() <= self.least_words() {
            return None;
        }
        let numbered = || self.instructions.iter().enumerate();
        let halves: SmallVec<[_; 4]> =
            numbered().filter_map(|(index, whole)| Some((index, sub_instruction(whole)?))).collect();
        for &(high_index, high) in &halves {
            for &(low_index, low) in halves.iter().filter(|half| half.0 != high_index) {
                let swaps_stores = high.row().is(Flags::STORES) && low_index < high_index;
                let Some(class) = duplex_class(&high, &low).filter(|_| !swaps_stores) else { continue };
                let others = numbered().filter(|(index, _)| ![high_index, low_index].contains(index));
                let others: Instructions = others.map(|(_, other)| *other).collect();
                if let Some(mut instructions) = in_slot_order(&others, false, SLOTS_BESIDE_DUPLEX) {
                    instructions.extend([high, low]);
                    return Some((instructions, class));
                }
            }
        }
        None
    }

    /// The instructions as they are, padded to carry the parse bits and ordered by slot.
    pub fn in_slot_order(&self) -> Result<Instructions, Violation> {
        let mut instructions = self.instructions.clone();
        let padding = self.least_words().saturating_sub(self.plain_words());
        instructions.extend((0..padding).map(|_| Instruction::new(op::A2_nop, &[])));
        in_slot_order(&instructions, self.ordered_memory, ALL_SLOTS).ok_or(Violation::Slots)
    }

    /// Orders the instructions by slot, with a duplex where one fits.
    pub fn arrange(&self) -> Result<Arrangement, Violation> {
        let (instructions, duplex) = match self.with_duplex() {
            Some((instructions, class)) => (instructions, Some(class)),
            None => (self.in_slot_order()?, None),
        };
        let arrangement = Arrangement { instructions, duplex, ends_loop: self.ends_loop };
        if arrangement.words() > MAX_WORDS { Err(Violation::Words) } else { Ok(arrangement) }
    }
}

impl Arrangement {
    pub fn words(&self) -> usize {
        let extenders = self.instructions.iter().filter(|instruction| instruction.extended).count();
        self.instructions.len() + extenders - usize::from(self.duplex.is_some())
    }

    /// The field that tells the instruction at `index` how far back its new value is made.
    fn producer_field(&self, index: usize) -> u32 {
        let consumer = &self.instructions[index];
        let Some(operand) = consumer.row().new_value_operand else { return 0 };
        let Some(producer) = producer_of(consumer, &self.instructions[..index]) else { return 0 };
        let counts = |other: &&Instruction| !consumer.row().is_hvx() || other.row().is_hvx();
        let distance = self.instructions[producer..index].iter().filter(counts).count() as u32;
        let halves = self.instructions[producer].defs().next().and_then(reg::halves);
        distance << 1 | u32::from(halves.is_some_and(|[_, high]| high == consumer.reg(operand.into())))
    }

    /// Appends the packet's bytes. The symbol of a reference counts as zero.
    pub fn encode(&self, out: &mut Vec<u8>) {
        let mut words = SmallVec::<[u32; 5]>::new();
        for (index, instruction) in self.instructions.iter().enumerate() {
            words.extend(instruction.extender());
            words.push(instruction.encode(self.producer_field(index)));
        }
        if let (Some(class), [.., high, low]) = (self.duplex, &mut words[..]) {
            *high = deposit(class, DUPLEX_CLASS_MASK) | *high << DUPLEX_HALF_SHIFTS[0] | *low << DUPLEX_HALF_SHIFTS[1];
            words.pop();
        }
        for (index, word) in words.iter().enumerate() {
            let parse = match self.duplex {
                Some(_) if index + 1 == words.len() => PARSE_DUPLEX,
                None if index + 1 == words.len() => PARSE_END,
                _ if self.ends_loop.get(index) == Some(&true) => PARSE_LOOP_END,
                _ => PARSE_CONTINUE,
            };
            out.extend((word | parse << PARSE_SHIFT).to_le_bytes());
        }
    }
}
