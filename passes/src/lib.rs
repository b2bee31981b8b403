//! The target-independent analyses and passes of the hexweave compiler.

pub mod analysis;
pub mod legalize;
pub mod loops;
pub mod machine;
pub mod scalar;
pub mod vector;
