//! Packets: which instructions may issue together, and how they become words.
//!
//! [`Resources`] holds the rules that need only opcodes, and schedulers ask it one instruction at a time.
//! [`Packet::check`] adds those about registers, and runs on all output.

mod arrange;
mod check;
mod decode;
mod hooks;
mod resources;
mod shorten;
mod violation;

use std::fmt;

use smallvec::SmallVec;

use crate::isa::Instruction;

pub use arrange::Arrangement;
pub use check::Author;
pub use decode::{Decoded, decode};
pub(crate) use hooks::{FAR_BRANCH_BITS, needs_extender};
pub use resources::Resources;
pub use violation::Violation;

pub const MAX_WORDS: usize = 4;

/// Instructions that issue together. All read the state from before the packet, unless they say `.new` or the
/// like. Branches and stores are listed in the order in which they act.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Packet {
    pub instructions: SmallVec<[Instruction; 4]>,
    /// Whether it ends the hardware loop of each level.
    pub ends_loop: [bool; 2],
    /// Loads and stores act in their listed order, so that a load may see a store (`:mem_noshuf`).
    pub ordered_memory: bool,
}

impl Packet {
    pub fn of(instructions: &[Instruction]) -> Self {
        Self { instructions: SmallVec::from_slice(instructions), ..Self::default() }
    }

    /// Its words before compounds and duplexes save any.
    pub fn plain_words(&self) -> usize {
        self.instructions.iter().map(|instruction| 1 + usize::from(instruction.extended)).sum()
    }

    /// What follows its closing brace in assembly text.
    pub fn suffix(&self) -> impl fmt::Display {
        let end = [["", ":endloop1"], [":endloop0", ":endloop01"]][usize::from(self.ends_loop[0])];
        let order = if self.ordered_memory { ":mem_noshuf" } else { "" };
        fmt::from_fn(move |out| write!(out, "{order}{}", end[usize::from(self.ends_loop[1])]))
    }
}

impl fmt::Display for Packet {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let instructions: Vec<String> = self.instructions.iter().map(Instruction::to_string).collect();
        write!(out, "{{ {} }}{}", instructions.join("; "), self.suffix())
    }
}
