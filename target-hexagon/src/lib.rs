//! The Hexagon target of the hexweave compiler.

mod abi;
mod costs;
pub mod frame;
mod loops;
mod registers;
pub mod select;
mod target;
pub mod vector;

pub use target::{Environment, Hexagon};

pub mod emit;
pub mod isa;
pub mod packet;
