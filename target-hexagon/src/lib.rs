//! The Hexagon target of the hexweave compiler.

mod costs;
mod loops;
mod registers;
mod target;
pub mod vector;

pub use target::{Environment, Hexagon};

pub mod emit;
pub mod isa;
pub mod packet;
