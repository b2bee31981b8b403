//! The `hexweave` command. Each subcommand is a module with its `Arguments` and a `run`.

mod cc;
mod compile;
mod emulator;
pub(crate) mod error;
pub(crate) mod flags;
pub(crate) mod input;
mod loops;
mod opt;
pub(crate) mod output;
mod run;
mod runtime;
mod scops;
mod toolchain;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::internal_error;
use error::Result;

/// A compiler back end for Qualcomm's Hexagon DSP: LLVM IR or C in, software-pipelined code out
#[derive(Parser)]
#[command(name = "hexweave", bin_name = "hexweave", version, args_override_self = true)]
#[command(after_help = "Example:\n  hexweave compile fir.c -o fir.o")]
struct CommandLine {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Compile(compile::Arguments),
    Cc(cc::Arguments),
    Run(run::Arguments),
    Loops(loops::Arguments),
    Opt(opt::Arguments),
    Scops(scops::Arguments),
    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  source <(hexweave completions bash)")]
    Completions {
        shell: clap_complete::Shell,
    },
}

/// The long options that llc and clang spell with one dash.
const ONE_DASH_OPTIONS: [&str; 9] =
    ["mtriple", "march", "mcpu", "mattr", "mhvx", "filetype", "relocation-model", "function-sections", "data-sections"];

fn with_two_dashes(argument: OsString) -> OsString {
    let name = argument.to_str().and_then(|text| text.strip_prefix('-')?.split('=').next());
    if name.is_some_and(|name| ONE_DASH_OPTIONS.contains(&name)) {
        OsString::from_iter(["-".into(), argument])
    } else {
        argument
    }
}

fn print_completions(shell: clap_complete::Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut CommandLine::command(), "hexweave", &mut script);
    output::write(None, &script)
}

/// Runs the command line of this process.
pub fn main() -> ExitCode {
    internal_error::quieten_panics();
    let mut arguments: Vec<OsString> = std::env::args_os().collect();
    // What follows `cc` or `--` is for another program.
    for argument in arguments.iter_mut().take_while(|argument| *argument != "--" && *argument != "cc") {
        *argument = with_two_dashes(std::mem::take(argument));
    }
    let success = |()| ExitCode::SUCCESS;
    let outcome = match CommandLine::parse_from(arguments).command {
        Command::Compile(arguments) => compile::run(&arguments).map(success),
        Command::Cc(arguments) => cc::run(&arguments),
        Command::Run(arguments) => run::run(&arguments),
        Command::Loops(arguments) => loops::run(&arguments).map(success),
        Command::Opt(arguments) => opt::run(&arguments).map(success),
        Command::Scops(arguments) => scops::run(&arguments).map(success),
        Command::Completions { shell } => print_completions(shell).map(success),
    };
    outcome.unwrap_or_else(|error| {
        crate::note(&format!("{error}\n"));
        ExitCode::FAILURE
    })
}
