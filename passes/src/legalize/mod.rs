//! Reduces the types of the input to those that registers hold. The passes run in the order of this list.
//!
//! | Pass | Afterwards |
//! |---|---|
//! | [`signatures`] | parameters and results have legal types |
//! | [`aggregates`] | an aggregate is only the result of inline assembly or of a target intrinsic |
//! | [`stack_slots`] | a slot whose address is only loaded from and stored to is SSA values |
//! | [`vectors`] | a vector fills a register, and is only moved or given to the target's operations |
//! | [`integers`] | an integer has 1, 8, 16, 32 or 64 bits |

pub mod aggregates;
pub mod integers;
pub mod signatures;
mod split;
pub mod stack_slots;
pub mod vectors;
