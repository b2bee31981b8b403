//! Loop versioning: one test before a nest chooses between a fast copy and a small fall-back.

mod emit;

pub use emit::{emit_check, mark_scopes};
