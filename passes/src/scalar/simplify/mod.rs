//! The clean-up that runs between other passes: folding, value numbering, redundant loads and stores, branches that
//! others imply, dead code and empty blocks.
//!
//! Vector operations and target instructions are numbered but never rewritten. Preheaders and exit blocks stay.

mod algebra;
mod blocks;
mod conditions;
mod memory;
mod numbering;

pub use blocks::simplify_blocks;

use super::dead_code::remove_dead_code;
use hexweave_mir::context::Context;
use hexweave_mir::diagnostic::Diagnostic;
use hexweave_mir::ir::Function;

/// A removed edge can expose more to fold; it seldom does so more often than this.
const ROUNDS: usize = 4;

pub fn run(function: &mut Function, context: &Context) -> Result<(), Diagnostic> {
    if function.fingerprint() == function.clean_fingerprint {
        return Ok(());
    }
    function.remove_unreachable_blocks();
    function.dfg.apply_replacements();
    for _ in 0..ROUNDS {
        let lost_loop_phis = numbering::number_values(function, context.module);
        remove_dead_code(&mut function.dfg);
        if !simplify_blocks(function) && !lost_loop_phis {
            break;
        }
    }
    function.clean_fingerprint = function.fingerprint();
    Ok(())
}
