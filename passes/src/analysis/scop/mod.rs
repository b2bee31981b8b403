//! Which iterations touch which bytes.
//!
//! [`LoopAccesses`] answers the questions of the loop transformations, as cheaply as it can, and says which run-time
//! [`Check`] an answer rests on. [`record_memory_facts`] hands its findings to the schedulers.
//! [`model`] is the whole polyhedral description, for people and tools.

pub mod invariants;
pub mod model;
mod query;
mod record;
pub mod sese;

pub use query::{Address, Check, Conflict, LockStep, LoopAccess, LoopAccesses, Stride, Test};
pub use record::record_memory_facts;
