//! What the passes ask of a target. Each group of passes has its own trait.

pub mod costs;
pub mod loops;
pub mod packets;
pub mod registers;
pub mod vectors;

use crate::ir::{Builder, Value};
use crate::machine::TargetInfo;

/// One processor with one set of features.
pub trait Target:
    costs::Costs + loops::LoopHooks + packets::PacketRules + registers::RegisterHooks + vectors::VectorHooks + Sync
{
    fn info(&self) -> &'static TargetInfo;

    /// The size of the registers that hold vectors of more than 8 bytes, singly or in pairs.
    fn vector_bytes(&self) -> Option<u32> {
        None
    }

    /// Exchanges each odd block of `bytes` in the first of two such vectors with the even block below it in the second.
    /// Only a target with [`Target::vector_bytes`] is asked.
    fn exchange_blocks(&self, _builder: &mut Builder, vectors: [Value; 2], _bytes: u32) -> [Value; 2] {
        vectors
    }
}
