//! What operations of the SSA IR cost on a target, before selection.

pub trait Costs {}
