//! Passes that reshape loop nests.

pub mod carry;
pub mod clone;
pub mod estimate;
mod interchange;
mod jam;
pub mod plan;
mod shape;
mod unroll;
pub mod unswitch;
pub mod version;
pub mod widen;
