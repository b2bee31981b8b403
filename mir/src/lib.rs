//! The data that the hexweave compiler works on: the SSA IR, the machine IR, their control-flow graph and the
//! traits that a target implements. Transformations live in `hexweave-passes`.

pub mod cfg;
pub mod context;
pub mod diagnostic;
pub mod ir;
pub mod lanes;
pub mod loop_facts;
pub mod machine;
pub mod memory_facts;
pub mod range;
pub mod target;
pub mod trip_count;
