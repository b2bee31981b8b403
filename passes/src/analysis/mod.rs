//! Analyses of the SSA IR. Each borrows its function, so none can outlive an edit.
pub mod integer_set;
