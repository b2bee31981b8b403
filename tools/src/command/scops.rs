//! `hexweave scops`.

use std::path::PathBuf;

use super::error::Result;
use super::input::{FrontEnd, Input};
use super::output;
use crate::{TargetChoice, scops};

/// Print the polyhedral model of each loop nest: domains, accesses, invariant loads and dependences
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  hexweave scops gemm.c\n  hexweave scops gemm.ll --json")]
pub struct Arguments {
    /// LLVM IR text of any data layout, a .c file, a .bc file, or - for standard input
    input: PathBuf,
    /// [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Print an array with one object for each maximal SCoP
    #[arg(long)]
    json: bool,
    /// Look only at the function with this name
    #[arg(long, value_name = "NAME")]
    function: Option<String>,
    /// Print only how many microseconds the analysis takes, at best
    #[arg(long, conflicts_with = "json")]
    time: bool,
    #[command(flatten)]
    front_end: FrontEnd,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let input = Input::load(&arguments.input, &arguments.front_end, &TargetChoice::default())?;
    let (module, mut functions) = hexweave_mir::ir::read(&input.text).map_err(|diagnostic| input.error(&diagnostic))?;
    if let Some(name) = &arguments.function {
        functions.retain(|function| module.globals[function.global].name == *name);
        if functions.is_empty() {
            return Err(super::error::Error::about(&arguments.input, format!("it defines no function named `{name}`")));
        }
    }
    let text = match arguments.time {
        true => format!("{}\n", scops::least_time(&module, functions).as_micros()),
        false => scops::report(&module, functions, arguments.json),
    };
    output::write(arguments.output.as_deref(), text.as_bytes())
}
