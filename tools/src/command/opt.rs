//! `hexweave opt`.

use std::fmt::Write;
use std::path::PathBuf;

use super::error::{Error, Result};
use super::flags::{CodeFlags, DebugFlags};
use super::input::{FrontEnd, Input};
use super::output;
use crate::pipeline::{self, Need, PASSES, Pass, Step};
use crate::{Body, Driver, Program, Settings};

/// Run passes on LLVM IR or machine IR, and print the result
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hexweave opt --list-passes
  hexweave opt fir.ll --passes simplify,hoist --verify-each
  hexweave opt fir.c --stop-after select -o fir.mir")]
pub struct Arguments {
    /// LLVM IR text, machine IR, a .c file, a .bc file, or - for standard input
    #[arg(default_value = "-")]
    input: PathBuf,
    /// [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Run these passes in this order [default: the pipeline with --stop-after, and else none]
    #[arg(long, short, value_name = "PASSES", value_delimiter = ',')]
    passes: Vec<String>,
    /// List the passes in the order of the pipeline
    #[arg(long)]
    list_passes: bool,
    /// Follow the IR with what the passes decided about each loop
    #[arg(long)]
    remarks: bool,
    #[command(flatten)]
    front_end: FrontEnd,
    #[command(flatten)]
    code: CodeFlags,
    #[command(flatten)]
    debug: DebugFlags,
}

fn pass_list() -> String {
    let mut list = String::new();
    for Pass { name, need, step, summary } in pipeline::distinct_passes() {
        let ir = if matches!(step, Step::Machine(_) | Step::TargetMachine(_)) { "machine" } else { "ssa" };
        let need = if need == Need::Always { "required" } else { "optional" };
        let _ = writeln!(list, "{name:22} {ir:8} {need}  {summary}");
    }
    list
}

/// The remarks of all functions, as comments that either IR allows.
fn remarks(program: &Program) -> String {
    let mut comments = String::new();
    for body in &program.bodies {
        let name = program.module.globals[body.global()].name.escape_debug();
        let remarks = match body {
            Body::Ssa(function) => &function.remarks,
            Body::Machine(function) => &function.remarks,
        };
        for remark in remarks {
            let outcome = if remark.applied { "applied" } else { "missed" };
            let _ = writeln!(comments, "; {name}: {outcome}: {}", remark.text.replace('\n', " "));
        }
    }
    comments
}

pub fn run(arguments: &Arguments) -> Result<()> {
    if arguments.list_passes {
        return output::write(arguments.output.as_deref(), pass_list().as_bytes());
    }
    let mut settings = Settings { debugging: arguments.debug.debugging(), ..arguments.code.settings() };
    settings.options.remarks = true;
    let driver = Driver::new(&settings).map_err(Error::new)?;
    let names = arguments.passes.iter().filter(|name| !name.is_empty());
    let named = names.map(|name| pipeline::find(name).map_err(Error::new)).collect::<Result<Vec<_>>>()?;
    let passes = match &arguments.debug.stop_after {
        Some(place) => pipeline::up_to(if named.is_empty() { PASSES } else { &named }, place).map_err(Error::new)?,
        None => &named,
    };

    let input = Input::load(&arguments.input, &arguments.front_end, &settings.target)?;
    let run = if named.is_empty() { Driver::run_pipeline } else { Driver::run_passes };
    let program = driver.read(&input.text, true).and_then(|program| run(&driver, program, passes));
    if let Some(report) = driver.time_report() {
        crate::note(&report);
    }
    let program = program.map_err(|diagnostic| input.error(&diagnostic))?;
    let remarks = if arguments.remarks { remarks(&program) } else { String::new() };
    output::write(arguments.output.as_deref(), (program.print() + &remarks).as_bytes())
}
