//! The ways in which a packet can be illegal.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Violation {
    Words,
    Slots,
    VectorUnits,
    VectorMemory,
    Solo,
    Stores,
    Branches,
    LoopSetupCompanion,
    BranchAtLoopEnd,
    LoopRegisterAtLoopEnd,
    P3AtLoopEnd,
    Operand,
    Unavailable,
    DoubleWrite,
    ReadOnly,
    StatusWrite,
    NewPredicate,
    NewValue,
    AccumulatedTemporary,
}

impl fmt::Display for Violation {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::Words => "it has more than four words",
            Self::Slots => "its instructions do not fit the slots",
            Self::VectorUnits => "its instructions do not fit the vector units",
            Self::VectorMemory => "it has more than one vector load or more than one vector store",
            Self::Solo => "one of its instructions does not tolerate the others",
            Self::Stores => "one of its instructions tolerates no other store",
            Self::Branches => "its branches cannot share a packet",
            Self::LoopSetupCompanion => "a loop setup cannot share a packet with that kind of branch",
            Self::BranchAtLoopEnd => "it branches and ends a loop",
            Self::LoopRegisterAtLoopEnd => "it writes a register of the loop that it ends",
            Self::P3AtLoopEnd => "it ends a loop and cannot write p3 in that way",
            Self::Operand => "an operand does not fit its field",
            Self::Unavailable => "the processor lacks one of its instructions",
            Self::DoubleWrite => "it may write one register twice",
            Self::ReadOnly => "it writes the program counter",
            Self::StatusWrite => "it writes USR beside an instruction that sets a flag there",
            Self::NewPredicate => "a `.new` predicate is not produced in time",
            Self::NewValue => "a `.new` value has no valid producer",
            Self::AccumulatedTemporary => "it accumulates into a `.tmp` register",
        })
    }
}

impl std::error::Error for Violation {}
