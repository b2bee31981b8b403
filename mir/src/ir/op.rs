//! Operations and their immediate data.

use super::{Global, Signature, TbaaTag};
use crate::cfg::Block;
use crate::machine::Opcode;
use crate::memory_facts::{AccessTag, AliasScope};
use cranelift_entity::entity_impl;

/// What a value is. Arithmetic applies to scalars, and to vectors lane by lane. Arguments stand in brackets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// An integer or address sign-extended from its width (so `true` is -1), or a float's bits likewise.
    /// In a vector, every lane. Constants are interned and stand in no block.
    Const(i64),
    /// A constant that `Const` cannot hold: little-endian lanes, each a whole number of bytes.
    ConstBytes(BytesId),
    /// `undef` or `poison`.
    Undef,
    GlobalAddress(Global),
    BlockAddress(Block),
    Param(u32),

    /// One argument for each predecessor, in their order. Phis come first in a block.
    Phi,
    Unary(UnaryOp),
    Binary(BinaryOp),
    /// `[a, b, c]`: `a * b + c` with one rounding.
    Fma,
    ICmp(IntPredicate),
    FCmp(FloatPredicate),
    Cast(CastOp),
    /// `[condition, if_true, if_false]`
    Select,
    /// `[base, index]`: `base + index * scale`. The index has the pointer's width. One step of a `getelementptr`.
    PtrAdd(u32),

    /// A target instruction with one result and no effect on memory. The arguments are its inputs in order,
    /// constants standing for immediates.
    Machine(Opcode),
    Intrinsic(Intrinsic),
    /// `[arguments...]`, followed by the address for an indirect call.
    Call(CallId),

    /// `[vector, index]`
    ExtractLane,
    /// `[vector, element, index]`
    InsertLane,
    /// `[a, b]`, with a mask of lane numbers into the two together; -1 is any lane.
    Shuffle(MaskId),
    /// `[element]`
    Splat,
    /// `[vector]`: its lanes combined, for floats in order.
    Reduce(BinaryOp),
    /// `[aggregate]`
    ExtractField(u32),
    /// `[aggregate, field]`
    InsertField(u32),

    /// `[bytes]`. One of constant size in the entry block is a fixed stack slot.
    Alloca {
        align_log2: u8,
    },
    /// `[address]`
    Load(Access),
    /// `[address, value]`
    Store(Access),
    /// `[address, condition]`: reads nothing and gives any value where the condition, or its lane, is false.
    LoadIf(Access),
    /// `[address, value, condition]`
    StoreIf(Access),
    /// `[address, value]`: gives the old value.
    AtomicRmw(AtomicOp, Access),
    /// `[address, expected, new]`: gives the old value.
    CompareExchange(Access),
    Fence,

    /// To the only successor.
    Jump,
    /// `[condition]`: to the first successor if it holds, else to the second.
    Branch,
    /// `[value]`
    Switch(CasesId),
    /// `[address]`: to one of the successors.
    IndirectJump,
    /// `[]` or `[value]`
    Return,
    Unreachable,

    /// `[value]`: left by [`Dfg::replace`](super::Dfg::replace); it never outlives a pass.
    Replaced,
    /// Left by [`Dfg::remove`](super::Dfg::remove).
    Removed,
}

impl Op {
    pub fn is_constant(self) -> bool {
        matches!(
            self,
            Self::Const(_) | Self::ConstBytes(_) | Self::Undef | Self::GlobalAddress(_) | Self::BlockAddress(_)
        )
    }

    pub fn is_terminator(self) -> bool {
        matches!(
            self,
            Self::Jump | Self::Branch | Self::Switch(_) | Self::IndirectJump | Self::Return | Self::Unreachable
        )
    }

    /// The access of a load or store, guarded or not. The address is the first argument.
    pub fn access(self) -> Option<Access> {
        let mut op = self;
        op.access_mut().copied()
    }

    pub fn access_mut(&mut self) -> Option<&mut Access> {
        match self {
            Self::Load(access) | Self::Store(access) | Self::LoadIf(access) | Self::StoreIf(access) => Some(access),
            _ => None,
        }
    }

    pub fn is_load(self) -> bool {
        matches!(self, Self::Load(_) | Self::LoadIf(_))
    }

    pub fn is_store(self) -> bool {
        matches!(self, Self::Store(_) | Self::StoreIf(_))
    }

    /// Whether the result depends on the arguments alone, and nothing else happens. A division still may trap.
    pub fn is_pure(self) -> bool {
        match self {
            Self::Intrinsic(intrinsic) => intrinsic.is_pure(),
            Self::Unary(_) | Self::Binary(_) | Self::Fma | Self::ICmp(_) | Self::FCmp(_) | Self::Cast(_) => true,
            Self::Select | Self::PtrAdd(_) | Self::Machine(_) => true,
            Self::ExtractLane | Self::InsertLane | Self::Shuffle(_) | Self::Splat | Self::Reduce(_) => true,
            Self::ExtractField(_) | Self::InsertField(_) => true,
            _ => false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum UnaryOp {
    /// The least number is its own absolute value; with [`Flags::NSW`] it gives poison.
    Abs,
    CountOnes,
    /// Zero gives the width.
    LeadingZeros,
    TrailingZeros,
    ByteSwap,
    BitReverse,
    FNeg,
    FAbs,
    Freeze,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BinaryOp {
    Add,
    Sub,
    Mul,
    SDiv,
    UDiv,
    SRem,
    URem,
    And,
    Or,
    Xor,
    Shl,
    LShr,
    AShr,
    SMin,
    SMax,
    UMin,
    UMax,
    SAddSat,
    UAddSat,
    SSubSat,
    USubSat,
    FAdd,
    FSub,
    FMul,
    FDiv,
    FRem,
    /// The other operand where one is a NaN.
    FMin,
    FMax,
}

impl BinaryOp {
    /// Floats are left out: which NaN comes through depends on the order.
    pub fn is_commutative(self) -> bool {
        use BinaryOp::*;
        matches!(self, Add | Mul | And | Or | Xor | SMin | SMax | UMin | UMax | SAddSat | UAddSat)
    }

    pub fn is_float(self) -> bool {
        use BinaryOp::*;
        matches!(self, FAdd | FSub | FMul | FDiv | FRem | FMin | FMax)
    }

    pub fn is_int_division(self) -> bool {
        matches!(self, Self::SDiv | Self::UDiv | Self::SRem | Self::URem)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CastOp {
    Trunc,
    ZExt,
    SExt,
    FpTrunc,
    FpExt,
    FpToSi,
    FpToUi,
    SiToFp,
    UiToFp,
    /// Between a pointer and the integer of its width.
    PtrToInt,
    IntToPtr,
    Bitcast,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum IntPredicate {
    Eq,
    Ne,
    Slt,
    Sle,
    Sgt,
    Sge,
    Ult,
    Ule,
    Ugt,
    Uge,
}

impl IntPredicate {
    /// The predicate that holds exactly when this one does not.
    pub fn negated(self) -> Self {
        use IntPredicate::*;
        [Ne, Eq, Sge, Sgt, Sle, Slt, Uge, Ugt, Ule, Ult][self as usize]
    }

    /// The same comparison with its operands exchanged.
    pub fn swapped(self) -> Self {
        use IntPredicate::*;
        [Eq, Ne, Sgt, Sge, Slt, Sle, Ugt, Uge, Ult, Ule][self as usize]
    }

    pub fn is_signed(self) -> bool {
        matches!(self, Self::Slt | Self::Sle | Self::Sgt | Self::Sge)
    }

    /// Compares two numbers that are sign-extended from one width, which keeps their unsigned order too.
    pub fn holds(self, a: i64, b: i64) -> bool {
        let order = if self.is_signed() { a.cmp(&b) } else { (a as u64).cmp(&(b as u64)) };
        match self {
            Self::Eq => order.is_eq(),
            Self::Ne => order.is_ne(),
            Self::Slt | Self::Ult => order.is_lt(),
            Self::Sle | Self::Ule => order.is_le(),
            Self::Sgt | Self::Ugt => order.is_gt(),
            Self::Sge | Self::Uge => order.is_ge(),
        }
    }
}

bitflags::bitflags! {
    /// The outcomes of a float comparison for which it holds.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
    pub struct FloatPredicate: u8 {
        const EQUAL = 1;
        const GREATER = 2;
        const LESS = 4;
        const UNORDERED = 8;
    }

    /// Promises whose breach gives poison, and the fast-math flags.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct Flags: u16 {
        const NSW = 1;
        const NUW = 1 << 1;
        const EXACT = 1 << 2;
        const DISJOINT = 1 << 3;
        const NON_NEGATIVE = 1 << 4;
        const INBOUNDS = 1 << 5;
        const SAME_SIGN = 1 << 6;
        const REASSOCIATE = 1 << 7;
        const CONTRACT = 1 << 8;
        const NO_NANS = 1 << 9;
        const NO_INFINITIES = 1 << 10;
        const NO_SIGNED_ZEROS = 1 << 11;
        const RECIPROCAL = 1 << 12;
        /// On a branch: the side that leads to a fall-back loop is right whatever the condition is.
        const HAS_FALLBACK = 1 << 15;
    }
}

/// The generic intrinsics that are not plain arithmetic. Those of the target are calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Intrinsic {
    /// `[high, low, amount]`
    FunnelShiftLeft,
    FunnelShiftRight,
    /// `[to, from, bytes]`
    MemCopy {
        to_align_log2: u8,
        from_align_log2: u8,
        volatile: bool,
    },
    MemMove {
        to_align_log2: u8,
        from_align_log2: u8,
        volatile: bool,
    },
    /// `[to, byte, bytes]`
    MemSet {
        to_align_log2: u8,
        volatile: bool,
    },
    /// `[list]`
    VaStart,
    /// `[to, from]`
    VaCopy,
    StackSave,
    StackRestore,
    /// `[depth]`
    FrameAddress,
    ReturnAddress,
    ThreadPointer,
    ReadCycleCounter,
    /// `[slot]`
    LifetimeStart,
    LifetimeEnd,
    /// `[condition]`
    Assume,
    /// `[address]`
    Prefetch,
    Trap,
    DebugTrap,
}

impl Intrinsic {
    pub fn is_pure(self) -> bool {
        matches!(self, Self::FunnelShiftLeft | Self::FunnelShiftRight | Self::ThreadPointer)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AtomicOp {
    Exchange,
    Nand,
    Combine(BinaryOp),
}

/// What is known of one load or store.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Access {
    pub align_log2: u8,
    pub volatile: bool,
    /// Every atomic access is taken as sequentially consistent.
    pub atomic: bool,
    pub tbaa: TbaaTag,
    pub scope: AliasScope,
    pub tag: AccessTag,
}

impl Access {
    pub fn aligned(bytes: u32) -> Self {
        Self { align_log2: bytes.trailing_zeros() as u8, ..Self::default() }
    }

    pub fn align(self) -> u32 {
        1 << self.align_log2
    }

    /// Whether the access may be moved, merged or dropped.
    pub fn is_plain(self) -> bool {
        !self.volatile && !self.atomic
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct BytesId(u32);
entity_impl!(BytesId, "bytes");

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct MaskId(u32);
entity_impl!(MaskId, "mask");

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct CallId(u32);
entity_impl!(CallId, "call");

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct CasesId(u32);
entity_impl!(CasesId, "cases");

/// Where a switch goes, as positions among its block's successors.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SwitchCases {
    pub default: u32,
    /// Sorted by their sign-extended values.
    pub cases: Vec<(i64, u32)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InlineAsm {
    pub text: String,
    pub constraints: String,
    pub has_side_effects: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Callee {
    Global(Global),
    /// A library routine that the compiler itself calls.
    Runtime(String),
    Indirect,
    Asm(InlineAsm),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CallSite {
    pub callee: Callee,
    /// Has one parameter for each argument, unnamed ones included.
    pub signature: Signature,
    /// The callee does not touch the caller's stack slots.
    pub tail: bool,
    pub must_tail: bool,
    pub reads_memory: bool,
    pub writes_memory: bool,
    pub will_return: bool,
    pub no_return: bool,
    pub returns_twice: bool,
}
