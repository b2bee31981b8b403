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
//!
//! A function can also be built without text, here into an ELF object:
//!
//! ```
//! use hexweave::{Driver, Program, Settings};
//! use hexweave_hexagon::emit::Format;
//! use hexweave_mir::ir::{BinaryOp, Builder, Function, GlobalData, GlobalKind, Module, Op, Param, Signature, Type};
//!
//! let word = Param::new(Type::I32);
//! let signature = Signature { params: vec![word.clone()], result: word, variadic_after: None };
//! let mut module = Module::default();
//! let global = module.globals.push(GlobalData {
//!     name: "square".into(),
//!     kind: GlobalKind::Function { signature: signature.clone(), defined: true },
//!     linkage: Default::default(),
//!     visibility: Default::default(),
//!     dso_local: true,
//!     section: None,
//!     comdat: None,
//!     declared_type: Default::default(),
//!     align: 4,
//!     offset: 0,
//! });
//!
//! let mut function = Function::new(global, signature);
//! let (entry, x) = (function.cfg.entry(), function.params[0]);
//! let square = Builder::at_end(&mut function.dfg, entry).binary(BinaryOp::Mul, x, x);
//! function.terminate(entry, Op::Return, &[square], &[]);
//!
//! let mut settings = Settings::default();
//! settings.output.format = Format::Object;
//! let object = Driver::new(&settings)?.compile(Program::new(module, vec![function]))?;
//! assert!(object.starts_with(b"\x7fELF"));
//! # Ok::<(), hexweave_mir::diagnostic::Diagnostic>(())
//! ```

pub mod command;
mod driver;
mod html;
mod internal_error;
pub mod loops;
pub mod pipeline;
mod profile;
mod program;
pub mod scops;
mod settings;

pub use driver::{Driver, compile};
pub use program::{Body, Program};
pub use settings::{Debugging, Settings, TargetChoice};

/// Writes to standard error. Unlike `eprint!`, it does not panic when that is full or closed.
fn note(text: &str) {
    let _ = std::io::Write::write_all(&mut std::io::stderr(), text.as_bytes());
}
