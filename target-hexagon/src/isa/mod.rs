//! The instruction set. `table/*.txt` holds the facts, and the build script turns them into the statics here.
//!
//! Instructions have LLVM's names and operand order, so that `llvm.hexagon.A2.add` is [`op::A2_add`].

mod alias;
pub mod class;
mod field;
mod instruction;
pub mod reg;
mod row;

use hexweave_mir::machine::{Opcode, TargetInfo};

pub use alias::{Alias, Argument, alias_by_name, aliases};
pub use field::{Class, Field, FieldKind, IMPLICIT_READ, IMPLICIT_WRITE, Role, latency};
pub(crate) use field::{deposit, extract};
pub use instruction::{Access, Guard, Instruction, MAX_OPERANDS, Reference, Symbol, register_value};
pub(crate) use instruction::{EXTENDER_MASK, UNEXTENDED_BITS};
pub use row::{AddressMode, Flags, Kind, Row, Units};

mod generated {
    include!(concat!(env!("OUT_DIR"), "/table.rs"));
}

/// A constant for each row.
#[allow(non_upper_case_globals)]
pub mod op {
    include!(concat!(env!("OUT_DIR"), "/opcodes.rs"));
}

/// What the target-independent passes know of the instructions and registers.
pub static INFO: TargetInfo =
    TargetInfo { instrs: &generated::DESCRIPTORS, registers: &class::REGISTERS, classes: &class::CLASSES };

/// The row of a real instruction. Pseudo-instructions have none.
pub fn row(opcode: Opcode) -> &'static Row {
    &generated::ROWS[usize::from(opcode.0)]
}

pub fn try_row(opcode: Opcode) -> Option<&'static Row> {
    generated::ROWS.get(usize::from(opcode.0))
}

/// Every real instruction, in the order of their names.
pub fn opcodes() -> impl Iterator<Item = Opcode> {
    (0..generated::ROWS.len() as u16).map(Opcode)
}

pub fn by_name(name: &str) -> Option<Opcode> {
    generated::ROWS.binary_search_by(|row| row.name().cmp(name)).ok().map(|index| Opcode(index as u16))
}
