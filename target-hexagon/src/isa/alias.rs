//! Other spellings of instructions, which intrinsics and hand-written assembly use.

use hexweave_mir::machine::{Opcode, PhysReg};

use super::field::{Class, Role};
use super::generated::{ALIAS_ARGUMENTS, ALIAS_OPERANDS, ALIASES, TEXT};
use super::row::Span;

/// Where an operand of the real instruction comes from. An index counts the alias's operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Argument {
    Operand(u8),
    /// That number, less the second.
    Less(u8, u8),
    Low(u8),
    High(u8),
    /// The pair that holds that register. The instruction reads its high half; where the register is even, the
    /// row after it in the table reads the low half.
    Pair(u8),
    Number(i32),
    Register(PhysReg),
}

#[derive(Debug)]
pub struct Alias {
    pub(super) name: Span,
    pub(super) syntax: Span,
    pub(super) operands: Span,
    pub(super) arguments: Span,
    pub opcode: Opcode,
}

impl Alias {
    pub fn name(&self) -> &'static str {
        &TEXT[self.name.range()]
    }

    pub fn syntax(&self) -> &'static str {
        &TEXT[self.syntax.range()]
    }

    /// The alias's own operands; `None` is a number.
    pub fn operands(&self) -> &'static [Option<(Role, Class)>] {
        &ALIAS_OPERANDS[self.operands.range()]
    }

    /// One for each operand of [`Alias::opcode`].
    pub fn arguments(&self) -> &'static [Argument] {
        &ALIAS_ARGUMENTS[self.arguments.range()]
    }
}

pub fn aliases() -> &'static [Alias] {
    &ALIASES
}

pub fn alias_by_name(name: &str) -> Option<&'static Alias> {
    ALIASES.binary_search_by(|alias| alias.name().cmp(name)).ok().map(|index| &ALIASES[index])
}
