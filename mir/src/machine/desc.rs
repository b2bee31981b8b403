//! What a target says of its instructions and registers, as plain static data.

/// An index into [`TargetInfo::instrs`], or one of the pseudo-instructions that every target has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Opcode(pub u16);

impl Opcode {
    const FIRST_PSEUDO: u16 = 0xff00;
    /// `to = from`, within one register class.
    pub const COPY: Self = Self(Self::FIRST_PSEUDO);
    /// `pair = low, high`
    pub const PAIR: Self = Self(Self::FIRST_PSEUDO + 1);
    /// Defines a register and leaves any value in it.
    pub const UNDEF: Self = Self(Self::FIRST_PSEUDO + 2);
    /// First in the entry block: defines the incoming arguments, each fixed to its register.
    pub const ARGUMENTS: Self = Self(Self::FIRST_PSEUDO + 3);
    /// An immediate index into the function's inline assembly, then that statement's operands.
    pub const INLINE_ASM: Self = Self(Self::FIRST_PSEUDO + 4);
    /// An immediate index into the function's regions, then that region's inputs and results, each fixed.
    pub const REGION: Self = Self(Self::FIRST_PSEUDO + 5);

    pub const fn is_pseudo(self) -> bool {
        self.0 >= Self::FIRST_PSEUDO
    }
}

/// An index into [`TargetInfo::registers`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PhysReg(pub u8);

/// A set of register units, a bit each. Two registers overlap when they share a unit.
pub type RegUnits = u128;

/// An index into [`TargetInfo::classes`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RegClass(pub u8);

/// A register file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RegBank {
    General,
    Vector,
    Predicate,
    VectorPredicate,
    Modifier,
    Control,
}

#[derive(Debug)]
pub struct RegClassDesc {
    pub name: &'static str,
    pub bank: RegBank,
    /// The registers that may be allocated, the preferred ones first.
    pub allocatable: &'static [PhysReg],
    /// For a class of pairs, the class of each half.
    pub half: Option<RegClass>,
    pub spill_bytes: u32,
}

#[derive(Debug)]
pub struct RegDesc {
    pub name: &'static str,
    pub class: RegClass,
    pub units: RegUnits,
    /// The low and the high half of a pair.
    pub halves: Option<[PhysReg; 2]>,
}

/// When in the pipeline an operand is read or written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timing {
    pub stage: u8,
    pub bypass: u8,
}

/// The numbers that an immediate field holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Immediate {
    pub bits: u8,
    /// The field holds the number shifted right by this much.
    pub shift: u8,
    pub signed: bool,
    /// An extra word lets it hold any 32 bits, or a symbol.
    pub extendable: bool,
    pub pc_relative: bool,
}

impl Immediate {
    /// Whether the field holds a number without an extra word.
    pub const fn holds(self, number: i64) -> bool {
        let (field, half) = (number >> self.shift, (1i64 << self.bits) / 2);
        let in_range = if self.signed { -half <= field && field < half } else { 0 <= field && field < 1 << self.bits };
        in_range && field << self.shift == number
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OperandKind {
    Def(RegClass),
    Use(RegClass),
    /// A use that shares its register with the definition at this index.
    Tied(RegClass, u8),
    Imm(Immediate),
}

#[derive(Clone, Copy, Debug)]
pub struct OperandDesc {
    pub kind: OperandKind,
    pub timing: Timing,
    /// The operand takes the value that its own packet writes.
    pub reads_new: bool,
}

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct InstrFlags: u32 {
        const LOAD = 1;
        const STORE = 1 << 1;
        /// A jump of any kind, returns included.
        const BRANCH = 1 << 2;
        const CALL = 1 << 3;
        const RETURN = 1 << 4;
        const INDIRECT = 1 << 5;
        /// It runs only if its predicate holds; with `PREDICATE_FALSE`, only if it does not.
        const PREDICATED = 1 << 6;
        const PREDICATE_FALSE = 1 << 7;
        /// It has an effect that its operands do not show, and keeps its order among loads, stores and its like.
        const SIDE_EFFECTS = 1 << 8;
        const POST_INCREMENT = 1 << 9;
        const VECTOR = 1 << 10;
        /// It needs a packet to itself.
        const SOLO = 1 << 11;
    }
}

#[derive(Debug)]
pub struct InstrDesc {
    pub name: &'static str,
    /// Definitions first.
    pub operands: &'static [OperandDesc],
    /// Registers that no operand names. Sticky status flags, which any number of instructions set at once, are
    /// left out.
    pub implicit_defs: &'static [PhysReg],
    pub implicit_uses: &'static [PhysReg],
    pub flags: InstrFlags,
    /// The issue slots that can run it, a bit each.
    pub slots: u8,
}

const fn pseudo(name: &'static str, flags: InstrFlags) -> InstrDesc {
    InstrDesc { name, operands: &[], implicit_defs: &[], implicit_uses: &[], flags, slots: 0 }
}

static PSEUDOS: [InstrDesc; 6] = [
    pseudo("COPY", InstrFlags::empty()),
    pseudo("PAIR", InstrFlags::empty()),
    pseudo("UNDEF", InstrFlags::empty()),
    pseudo("ARGUMENTS", InstrFlags::SIDE_EFFECTS),
    pseudo("INLINE_ASM", InstrFlags::SIDE_EFFECTS.union(InstrFlags::SOLO)),
    pseudo("REGION", InstrFlags::SIDE_EFFECTS.union(InstrFlags::SOLO)),
];

#[derive(Debug)]
pub struct TargetInfo {
    pub instrs: &'static [InstrDesc],
    pub registers: &'static [RegDesc],
    pub classes: &'static [RegClassDesc],
}

impl TargetInfo {
    pub fn instr(&self, opcode: Opcode) -> &'static InstrDesc {
        match opcode.0.checked_sub(Opcode::FIRST_PSEUDO) {
            Some(index) => &PSEUDOS[usize::from(index)],
            None => &self.instrs[usize::from(opcode.0)],
        }
    }

    pub fn opcode_named(&self, name: &str) -> Option<Opcode> {
        let position =
            |instrs: &[InstrDesc]| instrs.iter().position(|instr| instr.name == name).map(|index| index as u16);
        position(self.instrs).or_else(|| Some(Opcode::FIRST_PSEUDO + position(&PSEUDOS)?)).map(Opcode)
    }

    pub fn register(&self, reg: PhysReg) -> &'static RegDesc {
        &self.registers[usize::from(reg.0)]
    }

    pub fn units(&self, reg: PhysReg) -> RegUnits {
        self.register(reg).units
    }

    /// The units of all these registers.
    pub fn units_of(&self, regs: &[PhysReg]) -> RegUnits {
        regs.iter().fold(0, |units, &reg| units | self.units(reg))
    }

    pub fn class(&self, class: RegClass) -> &'static RegClassDesc {
        &self.classes[usize::from(class.0)]
    }
}
