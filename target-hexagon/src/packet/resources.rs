//! The packet rules that depend on opcodes alone: words, slots, vector units and forbidden companions.

use hexweave_mir::machine::Opcode;
use hexweave_mir::target::packets::PacketState;

use super::{MAX_WORDS, Violation};
use crate::isa::{self, Flags, Kind, Row, Units, reg};

const SLOT0: u8 = 1;
const SLOT1: u8 = 2;
const MEMORY_SLOTS: u8 = SLOT0 | SLOT1;
pub(super) const ALL_SLOTS: u8 = 15;

/// The subsets of four resources that the instructions so far could be occupying: bit N stands for the subset N.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Occupancy(u16);

impl Occupancy {
    const EMPTY: Self = Self(1);
    /// For each resource, the subsets that leave it free.
    const FREE: [u16; 4] = [0x5555, 0x3333, 0x0f0f, 0x00ff];

    fn taking(self, resource: usize) -> u16 {
        (self.0 & Self::FREE[resource]) << (1 << resource)
    }

    fn take_one_of(self, resources: u8) -> Self {
        Self(members(resources).fold(0, |all, resource| all | self.taking(resource)))
    }

    fn take_all_of(self, resources: u8) -> Self {
        members(resources).fold(self, |left, resource| Self(left.taking(resource)))
    }
}

fn members(resources: u8) -> impl Iterator<Item = usize> {
    (0..4).filter(move |resource| resources >> resource & 1 != 0)
}

/// What a packet has used up so far.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Resources {
    opcodes: [Opcode; 4],
    slots: Occupancy,
    units: Occupancy,
    count: u8,
    words: u8,
    /// Bit N is set if it ends the loop of level N.
    ended_loops: u8,
}

impl Default for Resources {
    fn default() -> Self {
        PacketState::default().into()
    }
}

impl From<PacketState> for Resources {
    fn from(PacketState([opcodes, occupancy, counts, _]): PacketState) -> Self {
        let [slots, units] = [0, 16].map(|shift| Occupancy((occupancy >> shift) as u16 ^ Occupancy::EMPTY.0));
        let [count, words, ended_loops, ..] = counts.to_le_bytes();
        let opcodes = [0, 16, 32, 48].map(|shift| Opcode((opcodes >> shift) as u16));
        Self { opcodes, slots, units, count, words, ended_loops }
    }
}

impl From<Resources> for PacketState {
    fn from(used: Resources) -> Self {
        let opcodes = used.opcodes.iter().rev().fold(0, |all, opcode| all << 16 | u64::from(opcode.0));
        let [slots, units] = [used.slots, used.units].map(|occupancy| u64::from(occupancy.0 ^ Occupancy::EMPTY.0));
        let counts = u32::from_le_bytes([used.count, used.words, used.ended_loops, 0]);
        Self([opcodes, slots | units << 16, counts.into(), 0])
    }
}

impl Resources {
    fn rows(&self) -> impl Iterator<Item = &'static Row> + '_ {
        self.opcodes[..usize::from(self.count)].iter().map(|&opcode| isa::row(opcode))
    }

    pub fn words(&self) -> usize {
        self.words.into()
    }

    /// The packet with one more instruction. Only branches must be added in their program order.
    pub fn with(mut self, opcode: Opcode, extended: bool) -> Result<Self, Violation> {
        let row = isa::row(opcode);
        self.words += 1 + u8::from(extended);
        if self.words() > MAX_WORDS {
            return Err(Violation::Words);
        }
        let (mut slots, mut order_matters) = (row.slots, row.is(Flags::ALU_IN_SLOT1));
        if is_store(row) {
            // Stores fill slot 0 first. Which of two gets slot 1 is settled when the packet is arranged.
            slots = if self.rows().any(is_store) { SLOT1 } else { SLOT0 };
        }
        self.slots = self.slots.take_one_of(slots);
        if row.is(Flags::ALSO_SLOT1) {
            self.slots = self.slots.take_one_of(SLOT1);
        }
        if self.slots.0 == 0 {
            return Err(Violation::Slots);
        }
        if row.units != Units::None {
            self.units.0 = row.units.choices().iter().fold(0, |all, &units| all | self.units.take_all_of(units).0);
            if self.units.0 == 0 {
                return Err(Violation::VectorUnits);
            }
        }
        let mut branches = u8::from(row.is(Flags::CHANGES_FLOW));
        for earlier in self.rows() {
            check_companions(earlier, row)?;
            branches += u8::from(earlier.is(Flags::CHANGES_FLOW));
            order_matters |= earlier.is(Flags::ALU_IN_SLOT1);
        }
        if branches > 2 {
            return Err(Violation::Branches);
        }
        members(self.ended_loops).try_for_each(|level| check_loop_end(row, level))?;
        self.opcodes[usize::from(self.count)] = opcode;
        self.count += 1;
        if order_matters || branches == 2 {
            let rows = self.opcodes.map(isa::row);
            assign_slots(&rows[..usize::from(self.count)], false, ALL_SLOTS).ok_or(Violation::Slots)?;
        }
        Ok(self)
    }

    /// The packet as the last of the hardware loop of this level.
    pub fn ending_loop(mut self, level: usize) -> Result<Self, Violation> {
        self.rows().try_for_each(|row| check_loop_end(row, level))?;
        self.ended_loops |= 1 << level;
        Ok(self)
    }
}

/// Whether the instruction goes down the store pipeline. Locked loads carry the flag only to keep their order.
fn is_store(row: &Row) -> bool {
    row.is(Flags::STORES) && row.kind != Kind::Load
}

fn check_loop_end(row: &Row, level: usize) -> Result<(), Violation> {
    if row.is(Flags::CHANGES_FLOW) {
        Err(Violation::BranchAtLoopEnd)
    } else if row.is(Flags::SOLO) {
        // The end of a loop takes two words or more.
        Err(Violation::Solo)
    } else if row.implicit_writes().contains(&[reg::LC0, reg::LC1][level]) {
        Err(Violation::LoopRegisterAtLoopEnd)
    } else {
        Ok(())
    }
}

fn check_companions(earlier: &Row, later: &Row) -> Result<(), Violation> {
    let particular = Flags::CHANGES_FLOW | Flags::SOLO | Flags::SOLO_AX | Flags::STORES | Flags::LOADS;
    if !earlier.is(particular) && !later.is(particular) {
        return Ok(());
    }
    if earlier.kind == later.kind && matches!(later.kind, Kind::HvxLoad | Kind::HvxStore) {
        return Err(Violation::VectorMemory);
    }
    if earlier.is(Flags::CHANGES_FLOW) && later.is(Flags::CHANGES_FLOW) {
        let may_lead = earlier.is(Flags::CONDITIONAL) && !earlier.is(Flags::NOT_FIRST | Flags::CALL);
        if !may_lead || later.is(Flags::NOT_SECOND) {
            return Err(Violation::Branches);
        }
    }
    if is_store(earlier) && is_store(later) && (earlier.slots | later.slots) & SLOT1 == 0 {
        return Err(Violation::Slots);
    }
    check_tolerance(earlier, later)?;
    check_tolerance(later, earlier)
}

/// The rules that `row` imposes on `other`.
fn check_tolerance(row: &Row, other: &Row) -> Result<(), Violation> {
    let is_arithmetic = matches!(other.kind, Kind::Alu32 | Kind::Xtype) && !other.is(Flags::FLOAT);
    if row.is(Flags::SOLO) || row.is(Flags::SOLO_AX) && !is_arithmetic {
        return Err(Violation::Solo);
    }
    if row.is(Flags::NO_SLOT1_STORE) && is_store(other) && (is_store(row) || row.slots == SLOT0) {
        return Err(Violation::Stores);
    }
    let is_late_branch = other.kind == Kind::NewJump || other.flags.contains(Flags::INDIRECT | Flags::NEW_PREDICATE);
    if row.is(Flags::LOOP_SETUP) && (is_late_branch || other.is(Flags::CALL | Flags::RETURN)) {
        return Err(Violation::LoopSetupCompanion);
    }
    Ok(())
}

/// The slot of each instruction, out of the set `free`. Branches keep their order, and so do two stores that can.
/// Unless `ordered_memory` is set, a load goes before a store, and so sees the old memory.
pub(super) fn assign_slots(rows: &[&Row], ordered_memory: bool, mut free: u8) -> Option<[u8; 4]> {
    let all = rows.iter().fold(Flags::empty(), |flags, row| flags | row.flags);
    let is_access = |row: &Row| row.slots & !MEMORY_SLOTS == 0;
    let accesses = rows.iter().filter(|row| is_access(row)).count();
    let stores = rows.iter().filter(|row| is_store(row)).count();
    let mut allowed = [0; 4];
    for (index, row) in rows.iter().enumerate() {
        allowed[index] = row.slots;
        if is_access(row) && accesses == 1 && row.slots & SLOT0 != 0 {
            allowed[index] = SLOT0;
        } else if is_access(row) && ordered_memory {
            allowed[index] &= if rows[index + 1..].iter().any(|later| is_access(later)) { SLOT1 } else { SLOT0 };
        }
        if is_store(row) && (stores == 1 && !ordered_memory || all.contains(Flags::NO_SLOT1_STORE)) {
            allowed[index] &= SLOT0;
        }
        if all.contains(Flags::ALU_IN_SLOT1) && row.kind != Kind::Alu32 {
            allowed[index] &= !SLOT1;
        }
    }
    if all.contains(Flags::ALSO_SLOT1) {
        free &= !SLOT1;
    }
    let mut slots = [0; 4];
    place(rows, &allowed, free, 4, &mut slots).then_some(slots)
}

/// Gives each instruction the highest slot that leaves room for the rest. Branches stay below `last_branch`.
fn place(rows: &[&Row], allowed: &[u8], free: u8, last_branch: u8, slots: &mut [u8]) -> bool {
    let Some((row, rest)) = rows.split_first() else { return true };
    let is_branch = row.is(Flags::CHANGES_FLOW);
    (0..if is_branch { last_branch } else { 4 }).rev().filter(|slot| allowed[0] & free & 1 << slot != 0).any(|slot| {
        slots[0] = slot;
        place(rest, &allowed[1..], free & !(1 << slot), if is_branch { slot } else { last_branch }, &mut slots[1..])
    })
}
