//! The report of `hexweave scops`: the polyhedral model of each function, with its sets in the notation of isl.

mod json;
mod names;
mod text;

use std::hint::black_box;
use std::time::{Duration, Instant};

use hexweave_mir::ir::{Function, Module};
use hexweave_passes::analysis::scev::Printer;
use hexweave_passes::analysis::scop::model::find_scops;
use hexweave_passes::scalar::canonical_loops::canonicalize;

/// Describes every SCoP of the functions. The text also says why each other loop is in none.
pub fn report(module: &Module, functions: Vec<Function>, as_json: bool) -> String {
    let (mut objects, mut text) = (Vec::new(), String::new());
    for mut function in functions {
        canonicalize(&mut function);
        let (scops, printer) = (find_scops(&function, module), Printer { function: &function, module });
        let described = scops.found.iter().map(|scop| json::describe(printer, scop));
        if as_json {
            objects.extend(described);
        } else {
            described.for_each(|scop| text::add_scop(&mut text, &scop));
            scops.rejected.iter().for_each(|rejection| text::add_rejection(&mut text, printer, rejection));
        }
    }
    if as_json { format!("{:#}\n", serde_json::Value::Array(objects)) } else { text }
}

/// The best of several runs of the analysis alone, dependences included.
pub fn least_time(module: &Module, mut functions: Vec<Function>) -> Duration {
    functions.iter_mut().for_each(canonicalize);
    let run = |_| {
        let start = Instant::now();
        functions.iter().for_each(|function| drop(black_box(find_scops(function, module))));
        start.elapsed()
    };
    (0..20).map(run).min().unwrap_or_default()
}
