//! Passes that reshape loop nests.

pub mod clone;
pub mod version;
