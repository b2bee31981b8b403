//! Passes that reshape loop nests.
pub mod version;
