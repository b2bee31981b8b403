//! The trip counts that scalar evolution predicts, and the source loop that a machine loop was made from.

use std::collections::BTreeSet;

use hexweave_mir::ir::Value;
use hexweave_passes::analysis::scev::summarize;

use super::SourceLine;
use crate::{Body, Program};

/// A source loop.
pub struct Prediction {
    function: String,
    pub(super) source: SourceLine,
    /// Those of all its instructions.
    lines: BTreeSet<SourceLine>,
    pub(super) trip_count: Option<String>,
}

/// The loops of a freshly read program that have source lines.
pub fn predict(program: &Program) -> Vec<Prediction> {
    let (module, mut predictions) = (&program.module, Vec::new());
    for body in &program.bodies {
        let Body::Ssa(function) = body else { continue };
        let line_of = |inst: &Value| {
            let position = module.debug_position(function.dfg[*inst].loc.debug).filter(|position| position.line > 0)?;
            Some(SourceLine::new(&module.debug_files.get(position.file as usize)?.name, position.line))
        };
        let loops = function.cfg.loops();
        for summary in summarize(function, module, &[]) {
            let Some(id) = loops.loop_with_header(summary.header) else { continue };
            let insts = loops.blocks(id).iter().flat_map(|&block| function.dfg.insts(block));
            let lines: BTreeSet<_> = insts.filter_map(line_of).collect();
            // clang gives the branch back to the header the line of the loop statement.
            let back_branch = function.cfg.latch(id).and_then(|latch| function.dfg.insts(latch).last());
            let Some(source) = back_branch.and_then(line_of).or(lines.first().cloned()) else { continue };
            let trip_count = summary.trip_count.or(summary.at_most.map(|bound| format!("at most {bound}")));
            let function = module.globals[function.global].name.clone();
            predictions.push(Prediction { function, source, lines, trip_count });
        }
    }
    predictions
}

/// The loop of `function` whose lines overlap most with `lines`.
pub(super) fn closest<'a>(
    predictions: &'a [Prediction],
    function: &str,
    lines: &BTreeSet<&SourceLine>,
) -> Option<&'a Prediction> {
    let scored = predictions.iter().filter(|prediction| prediction.function == function).map(|prediction| {
        let shared = prediction.lines.iter().filter(|line| lines.contains(line)).count();
        (shared as f64 / (prediction.lines.len() + lines.len() - shared) as f64, prediction)
    });
    scored.filter(|&(overlap, _)| overlap > 0.0).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, prediction)| prediction)
}
