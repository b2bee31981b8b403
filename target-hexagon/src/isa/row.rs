//! A row of the instruction table.

use bitflags::bitflags;
use hexweave_mir::machine::{Immediate, Opcode, PhysReg};

use super::field::Field;
use super::generated::{FAMILIES, FIELDS, IMPLICIT, TEXT};

/// The group that the packet rules put an instruction in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Alu32,
    Xtype,
    Control,
    Jump,
    /// A compare or transfer joined with a jump.
    Compound,
    /// A compare of a new value joined with a jump.
    NewJump,
    Load,
    Store,
    Memop,
    /// Half of a duplex.
    Sub,
    Hvx,
    HvxLoad,
    HvxStore,
}

/// The HVX compute units that an instruction occupies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Units {
    None,
    Any,
    /// Both multipliers, or the permute and shift units.
    AnyTwo,
    Multiply,
    BothMultiply,
    Permute,
    Shift,
    PermuteOrShift,
    PermuteAndShift,
    All,
}

impl Units {
    /// Each set of units that will do. Bit 0 is the permute unit, bit 1 the shift unit, bits 2 and 3 the multipliers.
    pub fn choices(self) -> &'static [u8] {
        match self {
            Units::None => &[0],
            Units::Any => &[1, 2, 4, 8],
            Units::AnyTwo => &[3, 12],
            Units::Multiply => &[4, 8],
            Units::BothMultiply => &[12],
            Units::Permute => &[1],
            Units::Shift => &[2],
            Units::PermuteOrShift => &[1, 2],
            Units::PermuteAndShift => &[3],
            Units::All => &[15],
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AddressMode {
    /// `Rs+#s`
    Offset,
    /// `Rx++#s`
    PostIncrement,
    /// `Rx++Mu`
    PostModifier,
    /// `Rs+Rt<<#u2`
    Indexed,
    /// `Rt<<#u2+##address`
    LongOffset,
    /// `##address`
    Absolute,
    /// `Re=##address`
    AbsoluteSet,
    /// `Rx++#s:circ(Mu)`
    Circular,
    /// `Rx++I:circ(Mu)`
    CircularModifier,
    /// `Rx++Mu:brev`
    BitReversed,
    /// `gp+#u16`
    GlobalPointer,
}

bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Flags: u32 {
        const LOADS = 1 << 0;
        const STORES = 1 << 1;
        const BRANCH = 1 << 2;
        const CALL = 1 << 3;
        const RETURN = 1 << 4;
        const INDIRECT = 1 << 5;
        const COMMUTES = 1 << 6;
        const EFFECTS = 1 << 7;
        /// Stands alone in its packet.
        const SOLO = 1 << 8;
        /// Tolerates only ALU32 and non-float XTYPE companions.
        const SOLO_AX = 1 << 9;
        /// Tolerates only an ALU32 instruction in slot 1.
        const ALU_IN_SLOT1 = 1 << 10;
        const NO_SLOT1_STORE = 1 << 11;
        /// Occupies slot 1 as well as its own.
        const ALSO_SLOT1 = 1 << 12;
        /// Writes its predicate too late for a `.new` reader.
        const LATE = 1 << 13;
        const FLOAT = 1 << 14;
        const ACCUMULATES = 1 << 15;
        /// May not be the first of two branches.
        const NOT_FIRST = 1 << 16;
        const NOT_SECOND = 1 << 17;
        /// Needs the audio extension.
        const AUDIO = 1 << 18;
        /// May set the sticky overflow bit of USR.
        const SATURATES = 1 << 19;
        /// Runs under a scalar predicate.
        const PREDICATED = 1 << 20;
        /// Runs when its condition is false.
        const NEGATED = 1 << 21;
        /// Its predicate comes from the same packet.
        const NEW_PREDICATE = 1 << 22;
        /// A branch with a condition of any kind.
        const CONDITIONAL = 1 << 23;
        /// Carries the hint `:t`.
        const TAKEN = 1 << 24;
        const CUR = 1 << 25;
        const TMP = 1 << 26;
        const LOOP_SETUP = 1 << 27;
        const ALWAYS_EXTENDED = 1 << 28;

        const CHANGES_FLOW = Self::BRANCH.bits() | Self::CALL.bits() | Self::RETURN.bits();
    }
}

#[derive(Clone, Copy)]
enum Relation {
    PredicatedTrue,
    PredicatedFalse,
    Unpredicated,
    Inverted,
    OtherPredicateAge,
    OtherHint,
    OtherValueAge,
    Cur,
    Tmp,
    PlainLoad,
}

/// A range of one of the generated pools. Rows hold no pointers, so the loader has nothing to relocate.
#[derive(Clone, Copy, Debug)]
pub(super) struct Span(pub u32, pub u8);

impl Span {
    pub(super) fn range(self) -> std::ops::Range<usize> {
        self.0 as usize..self.0 as usize + usize::from(self.1)
    }
}

/// Marks a relation that a row does not have.
pub(super) const ABSENT: u16 = u16::MAX;

#[derive(Debug)]
pub struct Row {
    pub(super) name: Span,
    pub(super) syntax: Span,
    pub(super) fields: Span,
    pub(super) reads: Span,
    pub(super) writes: Span,
    pub(super) related: [u16; 10],
    pub(super) family: u16,
    /// The word with all operands and the parse bits zero.
    pub bits: u32,
    /// The bits of the word that identify the instruction.
    pub fixed_mask: u32,
    pub flags: Flags,
    pub kind: Kind,
    /// Bit N is set if the instruction can issue in slot N.
    pub slots: u8,
    pub units: Units,
    /// The first and last architecture versions that have the instruction: 60, 62, 65 and so on.
    pub since: u8,
    pub until: u8,
    pub mode: Option<AddressMode>,
    /// The size of the memory access.
    pub bytes: u8,
    /// The operand that an extender widens.
    pub extendable: Option<u8>,
    /// The scalar predicate operand that the instruction runs under.
    pub guard: Option<u8>,
    /// The operand that a new-value store or jump takes from its own packet.
    pub new_value_operand: Option<u8>,
}

fn present(index: u16) -> Option<Opcode> {
    (index != ABSENT).then_some(Opcode(index))
}

impl Row {
    /// LLVM's name for the instruction.
    pub fn name(&self) -> &'static str {
        &TEXT[self.name.range()]
    }

    /// The assembly text, with `$a` for operand 0, `$b` for operand 1 and so on.
    pub fn syntax(&self) -> &'static str {
        &TEXT[self.syntax.range()]
    }

    /// The operands: definitions first, then uses.
    pub fn fields(&self) -> &'static [Field] {
        &FIELDS[self.fields.range()]
    }

    pub fn implicit_reads(&self) -> &'static [PhysReg] {
        &IMPLICIT[self.reads.range()]
    }

    pub fn implicit_writes(&self) -> &'static [PhysReg] {
        &IMPLICIT[self.writes.range()]
    }

    /// Whether the row has any of `flags`.
    pub fn is(&self, flags: Flags) -> bool {
        self.flags.intersects(flags)
    }

    pub fn is_hvx(&self) -> bool {
        matches!(self.kind, Kind::Hvx | Kind::HvxLoad | Kind::HvxStore) || self.units != Units::None
    }

    pub fn exists_in(&self, version: u8) -> bool {
        (self.since..=self.until).contains(&version)
    }

    pub fn immediate(&self, operand: usize) -> Option<Immediate> {
        self.fields().get(operand)?.immediate()
    }

    /// Whether the operand holds `value` without an extender.
    pub fn fits(&self, operand: usize, value: i64) -> bool {
        self.immediate(operand)
            .is_some_and(|field| field.holds(value) && !(field.extendable && self.is(Flags::ALWAYS_EXTENDED)))
    }

    /// Whether the operand holds the 32-bit `value`, with an extender if need be.
    pub fn accepts(&self, operand: usize, value: i64) -> bool {
        self.immediate(operand).is_some_and(|field| field.extendable || field.holds(value))
    }

    fn related(&self, relation: Relation) -> Option<Opcode> {
        present(self.related[relation as usize])
    }

    /// The form that runs only when a predicate equals `sense`. The predicate becomes the first operand after the
    /// definitions, and immediates may be narrower.
    pub fn predicated(&self, sense: bool) -> Option<Opcode> {
        self.related(if sense { Relation::PredicatedTrue } else { Relation::PredicatedFalse })
    }

    pub fn unpredicated(&self) -> Option<Opcode> {
        self.related(Relation::Unpredicated)
    }

    /// The form with the opposite condition.
    pub fn inverted(&self) -> Option<Opcode> {
        self.related(Relation::Inverted)
    }

    /// The form that takes its predicate from the same packet.
    pub fn dot_new(&self) -> Option<Opcode> {
        self.related(Relation::OtherPredicateAge).filter(|_| !self.is(Flags::NEW_PREDICATE))
    }

    pub fn dot_old(&self) -> Option<Opcode> {
        self.related(Relation::OtherPredicateAge).filter(|_| self.is(Flags::NEW_PREDICATE))
    }

    /// The branch with the opposite prediction.
    pub fn other_hint(&self) -> Option<Opcode> {
        self.related(Relation::OtherHint)
    }

    /// The store that takes its value from the same packet.
    pub fn new_value(&self) -> Option<Opcode> {
        self.related(Relation::OtherValueAge).filter(|_| self.new_value_operand.is_none())
    }

    pub fn old_value(&self) -> Option<Opcode> {
        self.related(Relation::OtherValueAge).filter(|_| self.new_value_operand.is_some())
    }

    /// The vector load that also feeds its own packet.
    pub fn cur(&self) -> Option<Opcode> {
        self.related(Relation::Cur)
    }

    /// The vector load that feeds only its own packet.
    pub fn tmp(&self) -> Option<Opcode> {
        self.related(Relation::Tmp)
    }

    /// The ordinary form of a `.cur` or `.tmp` load.
    pub fn plain_load(&self) -> Option<Opcode> {
        self.related(Relation::PlainLoad)
    }

    /// The same access with another kind of address. Its operands differ accordingly.
    pub fn with_mode(&self, mode: AddressMode) -> Option<Opcode> {
        present(FAMILIES.get(usize::from(self.family))?[mode as usize])
    }
}
