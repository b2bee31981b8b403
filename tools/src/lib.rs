//! hexweave compiles LLVM IR to software-pipelined code for Qualcomm's Hexagon DSP.
//!
//! [`compile`] is the whole compiler in one call. [`Program`] gives the steps between, and [`pipeline::PASSES`] is
//! the table of passes.
//!
//! ```
//! let ir = "define i32 @next(i32 %x) {\n  %y = add i32 %x, 1\n  ret i32 %y\n}\n";
//! let assembly = hexweave::compile(ir, &hexweave::Settings::default())?;
//! assert!(String::from_utf8(assembly)?.contains("add(r0,#1)"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub mod command;
mod driver;
mod html;
mod internal_error;
pub mod loops;
pub mod pipeline;
mod profile;
mod program;
mod settings;

pub use driver::{Driver, compile};
pub use program::{Body, Program};
pub use settings::{Debugging, Settings, TargetChoice};
