//! Passes that simplify the SSA IR without changing its loop nests.

pub mod canonical_loops;
pub mod dead_code;
pub mod hoist;
pub mod if_convert;
pub mod promote;
pub mod reassociate;
pub mod simplify;
pub mod strength;
