//! Analyses of the SSA IR. Each borrows its function, so none can outlive an edit.
pub mod alias;
pub mod integer_set;
pub mod scev;
pub mod scop;
