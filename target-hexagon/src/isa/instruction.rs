//! One instruction with its operands decided: the form that is printed, encoded, decoded and checked.

use std::fmt;

use hexweave_mir::machine::{Opcode, PhysReg, RegUnits, Relocation, Timing};

use super::field::{Class, FieldKind, IMPLICIT_READ, IMPLICIT_WRITE, Role, deposit};
use super::{Flags, Row, op, reg};

pub const MAX_OPERANDS: usize = 6;
/// The bits of an extender word that hold the upper 26 bits of its value.
pub const EXTENDER_MASK: u32 = 0x0fff_3fff;
/// How many low bits of an extended value stay in the instruction.
pub const UNEXTENDED_BITS: u32 = 6;

/// An address that is not known yet. Both numberings belong to the listing that holds the instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Symbol {
    /// A place that only its own listing refers to.
    Local(u32),
    Named(u32),
}

/// A symbol that is added to the value of an immediate operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reference {
    pub operand: u8,
    pub symbol: Symbol,
    pub relocation: Relocation,
}

impl Reference {
    /// A reference in an instruction with this opcode, spelled as assemblers and linkers know it.
    pub fn new(opcode: Opcode, operand: usize, symbol: Symbol, relocation: Relocation) -> Self {
        let relocation = match relocation {
            Relocation::Absolute if opcode == op::C4_addipc => Relocation::PcRelative,
            // `llvm-mc` knows the PLT only for plain calls. Linkers send other branches there unasked.
            Relocation::Plt if super::row(opcode).is(Flags::CONDITIONAL | Flags::BRANCH) => Relocation::Absolute,
            other => other,
        };
        Self { operand: operand as u8, symbol, relocation }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instruction {
    pub opcode: Opcode,
    /// For each field of the row, its number or the index of its register.
    pub values: [i32; MAX_OPERANDS],
    pub reference: Option<Reference>,
    /// A constant extender precedes it.
    pub extended: bool,
}

/// The predicate that an instruction runs under.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Guard {
    pub predicate: PhysReg,
    pub sense: bool,
    pub new: bool,
}

/// A register that an instruction reads or writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    pub reg: PhysReg,
    pub role: Role,
    pub timing: Timing,
    /// `None` for a register that no operand names.
    pub operand: Option<u8>,
}

/// A register as one of [`Instruction::values`].
pub fn register_value(reg: PhysReg) -> i32 {
    i32::from(reg.0)
}

impl Instruction {
    /// The instruction with these values, extended if one of them needs it.
    pub fn new(opcode: Opcode, values: &[i32]) -> Self {
        let mut instruction = Self { opcode, values: [0; MAX_OPERANDS], reference: None, extended: false };
        instruction.values[..values.len()].copy_from_slice(values);
        let row = instruction.row();
        let extendable = row.extendable.map(usize::from);
        instruction.extended = extendable.is_some_and(|index| !row.fits(index, instruction.values[index].into()));
        instruction
    }

    pub fn row(&self) -> &'static Row {
        super::row(self.opcode)
    }

    pub fn reg(&self, operand: usize) -> PhysReg {
        PhysReg(self.values[operand] as u8)
    }

    pub fn guard(&self) -> Option<Guard> {
        let row = self.row();
        row.is(Flags::PREDICATED).then(|| Guard {
            predicate: row.guard.map_or(reg::p(0), |operand| self.reg(operand.into())),
            sense: !row.is(Flags::NEGATED),
            new: row.is(Flags::NEW_PREDICATE),
        })
    }

    /// Every register that it touches, named or not. The sticky flags of USR are left out.
    pub fn accesses(&self) -> impl Iterator<Item = Access> + '_ {
        let row = self.row();
        let named = row.fields().iter().zip(0u8..).filter_map(|(field, index)| match field.kind {
            FieldKind::Register { role, timing, .. } => {
                Some(Access { reg: self.reg(index.into()), role, timing, operand: Some(index) })
            }
            FieldKind::Immediate(_) => None,
        });
        let unnamed = |role, timing| move |&reg: &PhysReg| Access { reg, role, timing, operand: None };
        let read = if row.syntax().contains(".new") { Role::New } else { Role::Use };
        named
            .chain(row.implicit_writes().iter().map(unnamed(Role::Def, IMPLICIT_WRITE)))
            .chain(row.implicit_reads().iter().map(unnamed(read, IMPLICIT_READ)))
    }

    /// The registers that it writes, or hands to its packet with `.tmp`.
    pub fn defs(&self) -> impl Iterator<Item = PhysReg> + '_ {
        let row = self.row();
        let count = row.fields().iter().take_while(|field| field.role() == Some(Role::Def)).count();
        (0..count).map(|index| self.reg(index)).chain(row.implicit_writes().iter().copied())
    }

    pub fn defined_units(&self) -> RegUnits {
        self.defs().fold(0, |units, reg| units | reg::units(reg))
    }

    /// The first operand that its field cannot hold.
    pub fn bad_operand(&self) -> Option<usize> {
        let row = self.row();
        row.fields().iter().enumerate().position(|(index, field)| match field.kind {
            FieldKind::Register { role: Role::Tied(def), .. } => self.values[index] != self.values[usize::from(def)],
            FieldKind::Register { class: Class::Vector, role: Role::New, .. } if self.reg(index) == reg::VTMP => false,
            FieldKind::Register { class, .. } => class.encode(self.reg(index)).is_none(),
            FieldKind::Immediate(immediate) if immediate.extendable && self.extended => false,
            FieldKind::Immediate(_) => !self.refers_at(index) && !row.fits(index, self.values[index].into()),
        })
    }

    pub fn refers_at(&self, operand: usize) -> bool {
        self.reference.is_some_and(|reference| usize::from(reference.operand) == operand)
    }

    /// The word without parse bits. `producer` is the field of a new-value operand. A reference counts as zero.
    pub fn encode(&self, producer: u32) -> u32 {
        let row = self.row();
        row.fields().iter().enumerate().fold(row.bits, |word, (index, field)| {
            let bits = match field.kind {
                _ if row.new_value_operand == Some(index as u8) => producer,
                FieldKind::Register { class, .. } => class.encode(self.reg(index)).unwrap_or(0),
                FieldKind::Immediate(immediate) if immediate.extendable && self.extended => {
                    self.values[index].cast_unsigned() % (1 << UNEXTENDED_BITS)
                }
                FieldKind::Immediate(immediate) => (self.values[index] >> immediate.shift).cast_unsigned(),
            };
            word | deposit(bits, field.mask)
        })
    }

    /// The extender word without parse bits, if there is one.
    pub fn extender(&self) -> Option<u32> {
        let operand = self.row().extendable.filter(|_| self.extended)?;
        Some(deposit(self.values[usize::from(operand)].cast_unsigned() >> UNEXTENDED_BITS, EXTENDER_MASK))
    }

    /// Writes the assembly text. `symbol` writes the instruction's reference, with the offset that it is given.
    pub fn write<W: fmt::Write>(
        &self,
        out: &mut W,
        symbol: impl Fn(&mut W, Reference, i32) -> fmt::Result,
    ) -> fmt::Result {
        let row = self.row();
        let mut pieces = row.syntax().split('$');
        out.write_str(pieces.next().unwrap_or_default())?;
        for piece in pieces {
            let index = usize::from(piece.as_bytes()[0] - b'a');
            let value = self.values[index];
            match row.immediate(index) {
                None => out.write_str(reg::name(self.reg(index)))?,
                Some(immediate) => {
                    if immediate.extendable && self.extended {
                        out.write_str(if immediate.pc_relative { "##" } else { "#" })?;
                    }
                    match self.reference.filter(|_| self.refers_at(index)) {
                        Some(reference) => symbol(out, reference, value)?,
                        None if immediate.pc_relative => write!(out, ".{value:+}")?,
                        None if immediate.signed => write!(out, "{value}")?,
                        None => write!(out, "{}", value.cast_unsigned())?,
                    }
                }
            }
            out.write_str(&piece[1..])?;
        }
        Ok(())
    }
}

impl fmt::Display for Instruction {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.write(out, |out, _, _| out.write_str("label"))
    }
}
