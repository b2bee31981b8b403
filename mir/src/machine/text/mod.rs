//! The machine IR as text. `docs/machine-ir.md` gives the grammar.

mod cursor;
mod names;
mod parse;
mod parse_inst;
mod print;

pub use parse::{is_machine_ir, parse};
pub use print::{print_function, print_inst};
