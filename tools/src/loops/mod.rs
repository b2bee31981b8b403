//! The loop report: what is known of each loop of the input, and what the compiler made of it.

mod comments;
mod json;
mod machine;
mod text;

pub(crate) use comments::LoopComments;
pub use json::to_json;
pub use text::{role_name, rows, to_text};

use hexweave_mir::cfg::Block;
use hexweave_mir::diagnostic::Diagnostic;
use hexweave_mir::ir::{DebugLoc, Function, Module};
use hexweave_mir::loop_facts::Remark;

use hexweave_mir::machine::Stage;
use hexweave_mir::machine::loops::LoopReport;
use hexweave_passes::analysis::scev::{LoopSummary, Printer, summarize};

use crate::pipeline::PASSES;
use crate::{Body, Driver, Program, Settings};

/// One loop of the input.
#[derive(Clone, Debug)]
pub struct SourceLoop {
    pub function: String,
    /// The label of its header in the input, and that of the loop around it.
    pub header: String,
    pub parent: Option<String>,
    /// Its file and line, if the input has debug information.
    pub position: Option<(String, u32)>,
    pub summary: LoopSummary,
    pub remarks: Vec<Remark>,
    /// The machine loops that were made of it, unless the input was only analysed.
    pub compiled: Option<Vec<CompiledLoop>>,
}

#[derive(Clone, Debug)]
pub struct CompiledLoop {
    pub report: LoopReport,
    /// The label of [`LoopReport::control_block`], or of the block of the input that it comes from.
    pub control_block: Option<String>,
}

/// What to report.
#[derive(Clone, Debug, Default)]
pub struct Query {
    /// The names of functions; all if there are none.
    pub functions: Vec<String>,
    /// Values at which to evaluate the trip counts.
    pub at: Vec<(String, i64)>,
    /// Analyse, but do not compile. IR for another processor is never compiled.
    pub counts_only: bool,
}

/// Describes each loop of a program that was read with its names, each followed by those inside it.
pub fn report(program: &Program, settings: &Settings, query: &Query) -> Result<Vec<SourceLoop>, Diagnostic> {
    let module = &program.module;
    let name = |body: &Body| &module.globals[body.global()].name;
    if let Some(missing) = query.functions.iter().find(|&wanted| program.bodies.iter().all(|body| name(body) != wanted))
    {
        return Err(Diagnostic::new(format!("no function `{missing}` is defined here")));
    }
    let is_wanted = |body: &&Body| query.functions.is_empty() || query.functions.contains(name(body));
    let mut bodies: Vec<Body> = program.bodies.iter().filter(is_wanted).cloned().collect();
    check_names(&bodies, query)?;
    bodies.retain_mut(mark_sources);

    let mut settings = settings.clone();
    settings.options.remarks = true;
    let is_foreign = crate::settings::is_foreign(module);
    let is_machine = matches!(bodies.first(), Some(Body::Machine(_)));
    let compiled = match (query.counts_only || is_foreign) && !is_machine {
        true => Vec::new(),
        false => {
            Driver::new(&settings)?
                .run_pipeline(Program { module: module.clone(), bodies: bodies.clone() }, PASSES)?
                .bodies
        }
    };

    let mut loops = Vec::new();
    for (index, body) in bodies.iter().enumerate() {
        let label = |block: Block| match body {
            Body::Ssa(function) => Printer { function, module }.block(block),
            Body::Machine(_) => block.to_string(),
        };
        let machine =
            compiled.get(index).and_then(|body| if let Body::Machine(function) = body { Some(function) } else { None });
        // The passes that report on loops have already run on allocated machine IR.
        let machine = machine.filter(|_| !matches!(body, Body::Machine(function) if function.stage != Stage::Ssa));
        let summaries = match body {
            Body::Ssa(function) => summarize(function, module, &query.at),
            Body::Machine(function) => {
                let target = settings.target.resolve(module, &function.attributes)?;
                machine::summarize(function, &target)
            }
        };
        for summary in summaries {
            let header = summary.header;
            let remarks = machine.iter().flat_map(|machine| &machine.remarks).filter(|remark| remark.source == header);
            let copies = machine.map(|machine| {
                let reports = machine.loop_reports.iter().filter(|report| report.facts.source == Some(header));
                reports
                    .map(|report| CompiledLoop {
                        report: report.clone(),
                        control_block: report.control_block.map(label),
                    })
                    .collect()
            });
            loops.push(SourceLoop {
                function: name(body).clone(),
                header: label(header),
                parent: summary.parent.map(label),
                position: if let Body::Ssa(function) = body { position(function, module, header) } else { None },
                remarks: remarks.cloned().collect(),
                compiled: copies,
                summary,
            });
        }
    }
    Ok(loops)
}

/// A misspelt name would leave a count unevaluated, and too large a number would be cut short, without a word.
fn check_names(bodies: &[Body], query: &Query) -> Result<(), Diagnostic> {
    for (wanted, number) in &query.at {
        let functions =
            bodies.iter().filter_map(|body| if let Body::Ssa(function) = body { Some(function) } else { None });
        let widths = functions.flat_map(|function| {
            let named = function.names.iter().filter(|(_, name)| ***name == *wanted.trim_start_matches('%'));
            named.map(|(&value, _)| function.dfg.ty(value)).filter(|ty| ty.is_int()).map(|ty| ty.bits().min(64))
        });
        let bits = widths
            .min()
            .ok_or_else(|| Diagnostic::new(format!("--at names `{wanted}`, but no integer has that name")))?;
        if !(-1i128 << (bits - 1)..1 << bits).contains(&i128::from(*number)) {
            return Err(Diagnostic::new(format!(
                "--at sets `{wanted}` to {number}, which does not fit in its {bits} bits"
            )));
        }
    }
    Ok(())
}

/// Lets every copy of a loop be traced back to it. Returns whether the function has a loop.
fn mark_sources(body: &mut Body) -> bool {
    let loops = match &*body {
        Body::Ssa(function) => function.cfg.loops(),
        Body::Machine(function) => function.cfg.loops(),
    };
    let headers: Vec<Block> = loops.iter().map(|id| loops.header(id)).collect();
    for &header in &headers {
        match body {
            Body::Ssa(function) => function.dfg.blocks[header].facts.source = Some(header),
            Body::Machine(function) => function.blocks[header].facts.source = Some(header),
        }
    }
    !headers.is_empty()
}

/// clang gives a loop's back edge the position of its `for` or `while`.
fn position(function: &Function, module: &Module, header: Block) -> Option<(String, u32)> {
    let Function { cfg, dfg, .. } = function;
    let latches = cfg.preds(header).iter().filter(|&&pred| cfg.dominators().dominates(header, pred));
    let values = latches.map(|&latch| dfg.terminator(latch)).chain(dfg.insts(header).iter().copied());
    let locs = values.map(|value| dfg[value].loc.debug).filter(|&loc| loc != DebugLoc::default());
    let found = locs.filter_map(|loc| module.debug_position(loc)).find(|position| position.line != 0)?;
    Some((module.debug_files[found.file as usize].name.clone(), found.line))
}
