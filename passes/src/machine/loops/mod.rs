//! Hardware loops and software pipelining.

mod code;
pub mod hardware;
