//! One operand of a row: what it may hold, when the pipeline touches it, and where its bits go.

use hexweave_mir::machine::{Immediate, PhysReg, Timing};

use super::reg::{self, File};

/// The registers that an operand can name. The table's names for them are in brackets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// r0-r31 (`R`).
    General,
    /// r0-r7 (`R8`).
    Low,
    /// r0-r7 and r16-r23 (`R16`).
    Short,
    /// `RR`.
    Pair,
    /// The pairs of `Short` registers (`RR8`).
    ShortPair,
    /// `P`.
    Predicate,
    /// m0 and m1 (`M`).
    Modifier,
    /// `C`.
    Control,
    /// `CC`.
    ControlPair,
    /// `V`.
    Vector,
    /// `VV`.
    VectorPair,
    /// `Q`.
    VectorPredicate,
}

impl Class {
    /// The bits that name `reg`, if it is in the class.
    pub fn encode(self, reg: PhysReg) -> Option<u32> {
        let (file, number) = reg::locate(reg);
        let number = u32::from(number);
        let short = (number & 8 == 0).then_some(number & 7 | number >> 4 << 3);
        match (self, file) {
            (Class::General, File::General)
            | (Class::Pair, File::GeneralPair)
            | (Class::Predicate, File::Predicate)
            | (Class::Control, File::Control)
            | (Class::ControlPair, File::ControlPair)
            | (Class::Vector, File::Vector)
            | (Class::VectorPair, File::VectorPair)
            | (Class::VectorPredicate, File::VectorPredicate) => Some(number),
            (Class::Low, File::General) => (number < 8).then_some(number),
            (Class::Short, File::General) => short,
            (Class::ShortPair, File::GeneralPair) => short.map(|bits| bits / 2),
            (Class::Modifier, File::Control) => (number / 2 == 3).then_some(number & 1),
            _ => None,
        }
    }

    pub fn decode(self, bits: u32) -> PhysReg {
        let bits = bits as u8;
        let short = |bits: u8| bits & 7 | bits >> 3 << 4;
        match self {
            Class::General | Class::Low => reg::r(bits),
            Class::Short => reg::r(short(bits)),
            Class::Pair => reg::pair(bits),
            Class::ShortPair => reg::pair(short(bits * 2)),
            Class::Predicate => reg::p(bits),
            Class::Modifier => reg::c(6 + bits),
            Class::Control => reg::c(bits),
            Class::ControlPair => reg::cpair(bits),
            Class::Vector => reg::v(bits),
            Class::VectorPair => reg::vpair(bits),
            Class::VectorPredicate => reg::q(bits),
        }
    }
}

/// What an instruction does with a register operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Def,
    Use,
    /// Reads the register that the operand with this index writes.
    Tied(u8),
    /// Reads what another instruction of the same packet writes.
    New,
}

pub const IMPLICIT_READ: Timing = Timing { stage: 2, bypass: 1 };
pub const IMPLICIT_WRITE: Timing = Timing { stage: 3, bypass: 1 };

/// Packets from a write to the first read that does not stall. A thread issues every second clock.
pub fn latency(write: Timing, read: Timing) -> u32 {
    let clocks = i32::from(write.stage) - i32::from(read.stage) + i32::from(write.bypass != read.bypass);
    clocks.max(1).cast_unsigned().div_ceil(2)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FieldKind {
    Register { class: Class, role: Role, timing: Timing },
    Immediate(Immediate),
}

#[derive(Clone, Copy, Debug)]
pub struct Field {
    pub kind: FieldKind,
    /// The bits of the word that hold the operand, in order. A tied operand has none.
    pub mask: u32,
}

impl Field {
    pub fn immediate(&self) -> Option<Immediate> {
        match self.kind {
            FieldKind::Immediate(immediate) => Some(immediate),
            FieldKind::Register { .. } => None,
        }
    }

    pub fn class(&self) -> Option<Class> {
        match self.kind {
            FieldKind::Register { class, .. } => Some(class),
            FieldKind::Immediate(_) => None,
        }
    }

    pub fn role(&self) -> Option<Role> {
        match self.kind {
            FieldKind::Register { role, .. } => Some(role),
            FieldKind::Immediate(_) => None,
        }
    }
}

/// Spreads the low bits of `value` over the set bits of `mask`.
pub(crate) fn deposit(mut value: u32, mut mask: u32) -> u32 {
    let mut word = 0;
    while mask != 0 {
        let (start, width) = lowest_run(mask);
        let run = u32::MAX >> (32 - width) << start;
        word |= value << start & run;
        value = value.checked_shr(width).unwrap_or(0);
        mask &= !run;
    }
    word
}

/// The inverse of `deposit`.
pub(crate) fn extract(word: u32, mut mask: u32) -> u32 {
    let (mut value, mut filled) = (0, 0);
    while mask != 0 {
        let (start, width) = lowest_run(mask);
        let run = u32::MAX >> (32 - width) << start;
        value |= (word & run) >> start << filled;
        filled += width;
        mask &= !run;
    }
    value
}

fn lowest_run(mask: u32) -> (u32, u32) {
    let start = mask.trailing_zeros();
    (start, (mask >> start).trailing_ones())
}
