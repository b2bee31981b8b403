//! Refuses the short inputs that would take gigabytes to compile.

use super::Result;
use crate::diagnostic::Diagnostic;
use crate::ir::{Function, GlobalKind, InitializerPiece, Module};

/// What an object file may hold of variables and padding. Zeroed, writable variables take no room there.
const MAX_STORED_BYTES: u64 = 256 << 20;
/// Each loop lists the blocks of all loops inside it, which is quadratic in the depth.
const MAX_LOOP_DEPTH: u32 = 256;

pub(super) fn check_stored_bytes(module: &Module) -> Result<()> {
    let mut total = 0;
    for global in module.globals.values() {
        total += match &global.kind {
            GlobalKind::Variable { size, constant, initializer: Some(pieces), .. } => {
                let is_zeroed = pieces.iter().all(|piece| matches!(piece, InitializerPiece::Zeros(_)));
                let is_stored = !is_zeroed || *constant || global.section.is_some();
                u64::from(global.align) + if is_stored { *size } else { 0 }
            }
            GlobalKind::Function { defined: true, .. } => global.align.into(),
            _ => 0,
        };
        if total > MAX_STORED_BYTES {
            let message = format!("initialised data and alignment may take at most {} MiB", MAX_STORED_BYTES >> 20);
            return Err(Diagnostic::at(global.offset, message));
        }
    }
    Ok(())
}

pub(super) fn check_loop_depth(function: &Function) -> Result<()> {
    if function.cfg.block_count() > MAX_LOOP_DEPTH as usize && function.cfg.loop_depth() > MAX_LOOP_DEPTH {
        return Err(Diagnostic::at(function.loc.offset, format!("loops may nest at most {MAX_LOOP_DEPTH} deep")));
    }
    Ok(())
}
