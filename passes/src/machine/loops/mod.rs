//! Hardware loops and software pipelining.

mod code;
pub mod expand;
pub mod hardware;
pub mod pipeline;
pub mod rotate;
