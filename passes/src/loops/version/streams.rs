//! Versions each innermost loop whose loads wait for earlier stores only because two pointers might overlap.
//!
//! Without that edge the modulo scheduler can start a trip before the last one has stored. Calls with the output at
//! or before the input stay on the fast path. Loops must be in canonical form.

use hexweave_mir::context::Context;
use hexweave_mir::diagnostic::Diagnostic;
use hexweave_mir::ir::Function;
use hexweave_mir::loop_facts::Topic;

use super::{is_candidate, is_enabled, version_loops};
use crate::analysis::alias::Alias;
use crate::analysis::scev::{Arena, Scev};
use crate::analysis::scop::LoopAccesses;

const MOST_COST: u32 = 20;
/// A loop that is known to be shorter than this cannot repay its check.
const LEAST_TRIPS: u64 = 12;

pub fn run(function: &mut Function, context: &Context) -> Result<(), Diagnostic> {
    if !is_enabled(function, context) {
        return Ok(());
    }
    let (loops, arena) = (function.cfg.loops(), Arena::new());
    let (mut scev, mut alias) = (Scev::new(function, &arena), Alias::new(function, context.module));
    let mut checks = Vec::new();
    // Only a loop of one block is pipelined.
    for id in loops.iter().filter(|&id| loops.blocks(id).len() == 1 && is_candidate(function, id)) {
        let check = LoopAccesses::new(&mut scev, &mut alias, id).loads_ahead().unwrap_or_default();
        if (1..=MOST_COST).contains(&check.cost()) && scev.max_trips(id).is_none_or(|trips| trips >= LEAST_TRIPS) {
            checks.push((loops.header(id), check));
        }
    }
    for &(header, _) in checks.iter().filter(|_| context.options.remarks) {
        let text = "a run-time overlap check lets loads run ahead of earlier stores";
        function.remark(header, Topic::Versioning, true, text.to_owned());
    }
    version_loops(function, checks);
    Ok(())
}
