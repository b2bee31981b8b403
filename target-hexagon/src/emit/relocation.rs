//! The ELF relocations that fill in an instruction's reference.

use hexweave_mir::machine::Relocation;

use crate::isa::{Instruction, op};

pub const R_HEX_32: u32 = 6;
pub const R_HEX_32_PCREL: u32 = 31;
const R_HEX_B22_PCREL: u32 = 1;
const R_HEX_B15_PCREL: u32 = 2;
const R_HEX_B7_PCREL: u32 = 3;
const R_HEX_LO16: u32 = 4;
const R_HEX_HI16: u32 = 5;
const R_HEX_B13_PCREL: u32 = 14;
const R_HEX_B9_PCREL: u32 = 15;
const R_HEX_B32_PCREL_X: u32 = 16;
const R_HEX_32_6_X: u32 = 17;
const R_HEX_B22_PCREL_X: u32 = 18;
const R_HEX_B15_PCREL_X: u32 = 19;
const R_HEX_B9_PCREL_X: u32 = 21;
const R_HEX_B7_PCREL_X: u32 = 22;
const R_HEX_16_X: u32 = 23;
/// `R_HEX_11_X` to `R_HEX_6_X` follow it.
const R_HEX_12_X: u32 = 24;
const R_HEX_PLT_B22_PCREL: u32 = 36;
const R_HEX_GD_PLT_B22_PCREL: u32 = 49;
const R_HEX_6_PCREL_X: u32 = 65;
const R_HEX_GD_PLT_B22_PCREL_X: u32 = 95;
const R_HEX_GD_PLT_B32_PCREL_X: u32 = 96;
/// Each of these is followed by its `16_X` and, but for `IE`, its `11_X`.
const R_HEX_GOT_32_6_X: u32 = 69;
const R_HEX_GD_GOT_32_6_X: u32 = 75;
const R_HEX_IE_32_6_X: u32 = 78;
const R_HEX_IE_GOT_32_6_X: u32 = 80;
const R_HEX_TPREL_32_6_X: u32 = 83;

/// How each kind of reference is written after its symbol.
pub const SUFFIXES: [(Relocation, &str); 9] = [
    (Relocation::Absolute, ""),
    (Relocation::PcRelative, "@PCREL"),
    (Relocation::Plt, "@PLT"),
    (Relocation::Got, "@GOT"),
    (Relocation::ThreadRelative, "@TPREL"),
    (Relocation::InitialExec, "@IE"),
    (Relocation::InitialExecGot, "@IEGOT"),
    (Relocation::GeneralDynamicGot, "@GDGOT"),
    (Relocation::GeneralDynamicPlt, "@GDPLT"),
];

/// The relocations for one instruction.
pub struct Choice {
    pub extender: Option<u32>,
    pub word: u32,
    /// They count from the start of the packet.
    pub pc_relative: bool,
}

pub fn is_thread_local(relocation: Relocation) -> bool {
    !matches!(relocation, Relocation::Absolute | Relocation::PcRelative | Relocation::Plt | Relocation::Got)
}

/// `None` if ELF has no way to put the reference into this field.
pub fn choose(instruction: &Instruction) -> Option<Choice> {
    let reference = instruction.reference?;
    let field = instruction.row().immediate(reference.operand.into())?;
    let extended = field.extendable && instruction.extended;
    let pair = |extender, word| Some((Some(extender), word));
    let table = |extender: u32| match field.bits {
        16 => pair(extender, extender + 1),
        11 if extender != R_HEX_IE_32_6_X => pair(extender, extender + 2),
        _ => None,
    };
    let (extender, word) = match (reference.relocation, field.pc_relative, extended, field.bits) {
        (Relocation::Absolute, true, false, 22) => (None, R_HEX_B22_PCREL),
        (Relocation::Absolute, true, false, 15) => (None, R_HEX_B15_PCREL),
        (Relocation::Absolute, true, false, 13) => (None, R_HEX_B13_PCREL),
        (Relocation::Absolute, true, false, 9) => (None, R_HEX_B9_PCREL),
        (Relocation::Absolute, true, false, 7) => (None, R_HEX_B7_PCREL),
        (Relocation::Absolute, true, true, 22) => pair(R_HEX_B32_PCREL_X, R_HEX_B22_PCREL_X)?,
        (Relocation::Absolute, true, true, 15) => pair(R_HEX_B32_PCREL_X, R_HEX_B15_PCREL_X)?,
        (Relocation::Absolute, true, true, 9) => pair(R_HEX_B32_PCREL_X, R_HEX_B9_PCREL_X)?,
        (Relocation::Absolute, true, true, 7) => pair(R_HEX_B32_PCREL_X, R_HEX_B7_PCREL_X)?,
        (Relocation::Plt, true, false, 22) => (None, R_HEX_PLT_B22_PCREL),
        (Relocation::GeneralDynamicPlt, true, false, 22) => (None, R_HEX_GD_PLT_B22_PCREL),
        (Relocation::GeneralDynamicPlt, true, true, 22) => pair(R_HEX_GD_PLT_B32_PCREL_X, R_HEX_GD_PLT_B22_PCREL_X)?,
        (Relocation::Absolute, ..) if instruction.opcode == op::A2_tfril => (None, R_HEX_LO16),
        (Relocation::Absolute, ..) if instruction.opcode == op::A2_tfrih => (None, R_HEX_HI16),
        (_, true, ..) | (_, _, false, _) => return None,
        (Relocation::Absolute, .., 16) => pair(R_HEX_32_6_X, R_HEX_16_X)?,
        // `ld.lld` does not know `R_HEX_7_X`.
        (Relocation::Absolute, .., bits @ (6 | 8..=12)) => pair(R_HEX_32_6_X, R_HEX_12_X + 12 - u32::from(bits))?,
        (Relocation::PcRelative, .., 6) => pair(R_HEX_B32_PCREL_X, R_HEX_6_PCREL_X)?,
        (Relocation::Got, ..) => table(R_HEX_GOT_32_6_X)?,
        (Relocation::ThreadRelative, ..) => table(R_HEX_TPREL_32_6_X)?,
        (Relocation::InitialExec, ..) => table(R_HEX_IE_32_6_X)?,
        (Relocation::InitialExecGot, ..) => table(R_HEX_IE_GOT_32_6_X)?,
        (Relocation::GeneralDynamicGot, ..) => table(R_HEX_GD_GOT_32_6_X)?,
        _ => return None,
    };
    Some(Choice { extender, word, pc_relative: field.pc_relative || reference.relocation == Relocation::PcRelative })
}
