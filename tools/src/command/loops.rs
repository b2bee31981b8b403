//! `hexweave loops`.

use std::path::PathBuf;

use super::error::{Error, Result};
use super::flags::CodeFlags;
use super::input::{FrontEnd, Input};
use super::output;
use crate::Driver;
use crate::html::{self, Source};
use crate::loops::{self, Query};

/// Show each loop's trip count, and what the compiler made of it
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hexweave loops fir.c
  hexweave loops fir.c --function fir --at n=100,taps=8
  hexweave loops fir.ll --json
  hexweave loops fir.c --html fir.html")]
pub struct Arguments {
    /// A .c file, LLVM IR text for any processor, a .bc file, machine IR, or - for standard input
    input: PathBuf,
    /// [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Show only these functions
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    function: Vec<String>,
    /// Evaluate the trip counts at these values
    #[arg(long, value_name = "NAME=NUMBER,...", value_delimiter = ',', value_parser = parse_binding)]
    at: Vec<(String, i64)>,
    /// Print an array with one object for each loop
    #[arg(long)]
    json: bool,
    /// Write a page with the source, the control-flow graph and the schedules to this file
    #[arg(long, value_name = "FILE", conflicts_with_all = ["json", "output"])]
    html: Option<PathBuf>,
    /// Only analyse the loops; do not compile them
    #[arg(long)]
    counts_only: bool,
    #[command(flatten)]
    front_end: FrontEnd,
    #[command(flatten)]
    code: CodeFlags,
}

fn parse_binding(text: &str) -> std::result::Result<(String, i64), String> {
    let (name, number) = text.split_once('=').ok_or("expected NAME=NUMBER")?;
    let number: i128 = number.trim().parse().map_err(|cause| format!("`{number}` is no whole number: {cause}"))?;
    let fits = (i64::MIN.into()..=u64::MAX.into()).contains(&number);
    fits.then(|| (name.trim().to_owned(), number as i64)).ok_or_else(|| format!("{number} needs more than 64 bits"))
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let settings = arguments.code.settings();
    let flags = ["-O2", "-ffreestanding", "-g", "-fno-discard-value-names"];
    let input = Input::load_with(&arguments.input, &arguments.front_end, &settings.target, &flags)?;
    let query =
        Query { functions: arguments.function.clone(), at: arguments.at.clone(), counts_only: arguments.counts_only };
    let program = Driver::new(&settings).map_err(Error::new)?.read(&input.text, true);
    let program = program.map_err(|diagnostic| input.error(&diagnostic))?;
    let report = loops::report(&program, &settings, &query).map_err(|diagnostic| input.error(&diagnostic))?;
    if let Some(path) = &arguments.html {
        let is_c = arguments.input.extension() == Some("c".as_ref());
        let source = if is_c { Source::C } else { Source::Ir { name: &input.name, text: &input.text } };
        let page = html::page(&arguments.input.to_string_lossy(), &program, &report, source);
        return output::write(Some(path), page.as_bytes());
    }
    let text = if arguments.json { loops::to_json(&report) } else { loops::to_text(&report) };
    output::write(arguments.output.as_deref(), text.as_bytes())
}
