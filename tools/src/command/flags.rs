//! The options that several subcommands share.

use clap::{Args, ValueEnum};
use hexweave_mir::context::{OptLevel, Options};

use crate::{Debugging, Settings, TargetChoice};

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum RelocationModel {
    Static,
    Pic,
    DynamicNoPic,
}

/// What to compile for, and how hard to try.
#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Code generation")]
pub struct CodeFlags {
    /// 0 does only what correct code needs, s and z never grow the code, and 1 to 3 optimise fully [default: 3]
    #[arg(short = 'O', value_name = "LEVEL", value_parser = ["0", "1", "2", "3", "s", "z"], hide_possible_values = true)]
    level: Option<String>,
    /// The system, such as hexagon-unknown-linux-musl or hexagon-unknown-elf [default: the input's]
    #[arg(long, value_name = "TRIPLE", alias = "march")]
    mtriple: Option<String>,
    /// The processor, hexagonv60 to hexagonv79 [default: the input's, or hexagonv67]
    #[arg(long, value_name = "CPU")]
    mcpu: Option<String>,
    /// Features to add or remove, such as +hvxv67,+hvx-length128b
    #[arg(long, value_name = "FEATURES", value_delimiter = ',', allow_hyphen_values = true)]
    mattr: Vec<String>,
    /// Use 128-byte HVX vectors
    #[arg(long, alias = "mhvx")]
    hvx: bool,
    /// [default: the input's]
    #[arg(long, value_name = "MODEL")]
    relocation_model: Option<RelocationModel>,
    /// Jam every nest that allows it by this factor
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=64))]
    unroll_and_jam_count: Option<u32>,
    /// Never set a hardware loop up in a block that also leads elsewhere
    #[arg(long)]
    no_speculative_preheader: bool,
    /// Stop after this many hardware loops in each function, to bisect a fault
    #[arg(long, value_name = "N")]
    hardware_loop_limit: Option<u32>,
    /// How many functions compile at once; the output is the same [default: one on each core]
    #[arg(long, short = 'j', value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
}

/// The level that `-O` with this suffix asks for.
pub fn opt_level(suffix: &str) -> OptLevel {
    match suffix {
        "0" => OptLevel::None,
        "s" | "z" => OptLevel::Size,
        _ => OptLevel::Speed,
    }
}

impl CodeFlags {
    pub fn settings(&self) -> Settings {
        let options = Options {
            opt_level: self.level.as_deref().map(opt_level).unwrap_or_default(),
            jam_count: self.unroll_and_jam_count,
            no_speculative_preheader: self.no_speculative_preheader,
            hardware_loop_limit: self.hardware_loop_limit,
            ..Options::default()
        };
        let target = TargetChoice {
            triple: self.mtriple.clone(),
            cpu: self.mcpu.clone(),
            features: self.hvx.then(|| "+hvx-length128b".into()).into_iter().chain(self.mattr.clone()).collect(),
            position_independent: self.relocation_model.map(|model| model == RelocationModel::Pic),
        };
        Settings { options, target, threads: self.threads.map_or(0, usize::from), ..Settings::default() }
    }
}

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Debugging")]
pub struct DebugFlags {
    /// Print each function to standard error after these passes, or after `all`
    #[arg(long, value_name = "PASSES", value_delimiter = ',')]
    print_after: Vec<String>,
    /// Stop after this pass, or after its Nth run, and write the IR
    #[arg(long, value_name = "PASS[:N]")]
    pub stop_after: Option<String>,
    /// Leave these optional passes out
    #[arg(long, value_name = "PASSES", value_delimiter = ',')]
    skip_passes: Vec<String>,
    /// Run the verifier after every pass
    #[arg(long)]
    verify_each: bool,
    /// Print the time of each pass to standard error
    #[arg(long)]
    time_passes: bool,
}

impl DebugFlags {
    pub fn debugging(&self) -> Debugging {
        Debugging {
            print_after: self.print_after.clone(),
            skip: self.skip_passes.clone(),
            verify_each: self.verify_each,
            time_passes: self.time_passes,
        }
    }
}
