//! Passes over the machine IR.

pub mod allocate;
pub mod branches;
pub mod clean;
pub mod effects;
pub mod frames;
pub mod frequency;
pub mod layout;
pub mod liveness;
pub mod loops;
pub mod schedule;
