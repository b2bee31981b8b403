//! Computes integers of unusual widths in words.
//!
//! One of fewer than 64 bits becomes an `i32` or an `i64`, and a wider one a row of `i32` limbs, the lowest first. The
//! bits above its width are arbitrary. [`compound`] first leaves only the operations that [`limbs`] knows.

mod compound;
mod limbs;

use super::split;
use hexweave_mir::context::Context;
use hexweave_mir::diagnostic::Diagnostic;
use hexweave_mir::ir::{Function, Type};

/// From here on an integer can only be the bits of a vector register.
const WIDTH_LIMIT: u32 = 1024;

pub(super) fn is_illegal(ty: Type) -> bool {
    ty.is_int() && !matches!(ty.bits(), 1 | 8 | 16 | 32 | 64 | WIDTH_LIMIT..)
}

pub fn run(function: &mut Function, _context: &Context) -> Result<(), Diagnostic> {
    if !function.dfg.values.values().any(|inst| is_illegal(inst.ty)) {
        return Ok(());
    }
    compound::run(function);
    split::run(function, &limbs::Limbs)
}
