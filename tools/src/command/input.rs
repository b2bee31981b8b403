//! Gets the IR text of an input file, through clang or llvm-dis where it needs them.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::Command;

use hexweave_mir::diagnostic::Diagnostic;

use super::error::{Error, Result};
use super::runtime::Runtime;
use super::toolchain::{self, CLANG, LLVM_DIS};
use crate::TargetChoice;

pub const DEFAULT_TRIPLE: &str = "hexagon-unknown-linux-musl";

/// Has clang leave every loop rolled and scalar. `-fno-unroll-loops` would also mark each loop "do not unroll".
pub const KEEP_LOOPS: [&str; 9] = [
    "-mllvm",
    "-unroll-full-max-count=0",
    "-mllvm",
    "-unroll-max-count=1",
    "-mllvm",
    "-unroll-allow-peeling=false",
    "-fno-vectorize",
    "-fno-slp-vectorize",
    // Else it warns of each pragma that it leaves to us.
    "-Wno-pass-failed",
];

/// How clang turns C into IR.
#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "C input")]
pub struct FrontEnd {
    /// Search this folder for headers
    #[arg(short = 'I', value_name = "FOLDER")]
    pub includes: Vec<PathBuf>,
    /// Define a macro
    #[arg(short = 'D', value_name = "NAME[=VALUE]")]
    pub defines: Vec<String>,
    /// Add line tables and call-frame information
    #[arg(short = 'g')]
    pub debug_info: bool,
    /// Use the C library in this folder instead of hexweave's own
    #[arg(long, value_name = "FOLDER")]
    pub sysroot: Option<PathBuf>,
    /// Pass a further flag to clang, such as -ffast-math
    #[arg(long = "clang-flag", value_name = "FLAG", allow_hyphen_values = true)]
    pub clang_flags: Vec<String>,
}

impl FrontEnd {
    /// clang for the target, with `flags` and then the user's.
    pub(super) fn clang(&self, target: &TargetChoice, runtime: &Runtime, flags: &[&str]) -> Result<Command> {
        let mut clang = CLANG.command()?;
        clang.arg(format!("--target={}", target.triple.as_deref().unwrap_or(DEFAULT_TRIPLE)));
        clang.arg(format!("-mcpu={}", target.cpu.as_deref().unwrap_or("hexagonv67")));
        clang.args(["-G0", if target.position_independent == Some(true) { "-fPIC" } else { "-fno-pic" }]);
        if target.features.iter().any(|feature| feature.trim_start_matches('+').starts_with("hvx")) {
            clang.args(["-mhvx", "-mhvx-length=128b"]);
        }
        match &self.sysroot {
            Some(sysroot) => clang.arg("--sysroot").arg(sysroot),
            None => clang.args(runtime.header_flags()),
        };
        clang.args(flags).args(self.debug_info.then_some("-g"));
        clang.args(self.includes.iter().flat_map(|folder| [Path::new("-I"), folder]));
        clang.args(self.defines.iter().flat_map(|define| ["-D", define])).args(&self.clang_flags);
        Ok(clang)
    }
}

/// The text of LLVM IR or machine IR, and what errors call it.
pub struct Input {
    pub name: String,
    pub text: String,
}

impl Input {
    /// Reads IR text, `-` for standard input, a `.c` file or a `.bc` file.
    pub fn load(path: &Path, front_end: &FrontEnd, target: &TargetChoice) -> Result<Self> {
        Self::load_with(path, front_end, target, &["-O2", "-ffreestanding"])
    }

    pub(super) fn load_with(path: &Path, front_end: &FrontEnd, target: &TargetChoice, flags: &[&str]) -> Result<Self> {
        let unreadable = |cause| Error::about(path, cause);
        if path == Path::new("-") {
            let mut bytes = Vec::new();
            io::stdin().read_to_end(&mut bytes).map_err(unreadable)?;
            return Self::new("<stdin>".into(), bytes);
        }
        let translated_name = format!("{} (as LLVM IR)", path.display());
        match path.extension().and_then(|extension| extension.to_str()) {
            Some("c") => {
                File::open(path).map_err(unreadable)?;
                let runtime = Runtime::unpack()?;
                let mut clang = front_end.clang(target, &runtime, &[&KEEP_LOOPS, flags].concat())?;
                clang.args(["-S", "-emit-llvm", "-o", "-", "--"]).arg(path);
                Self::new(translated_name, toolchain::capture(&mut clang)?)
            }
            Some("bc") => {
                File::open(path).map_err(unreadable)?;
                Self::new(translated_name, toolchain::capture(LLVM_DIS.command()?.args(["-o", "-", "--"]).arg(path))?)
            }
            _ => Self::new(path.display().to_string(), fs::read(path).map_err(unreadable)?),
        }
    }

    pub(super) fn new(name: String, bytes: Vec<u8>) -> Result<Self> {
        match String::from_utf8(bytes) {
            Ok(text) => Ok(Self { name, text }),
            Err(cause) => {
                Err(Error::new(format!("{name}: not IR text ({cause}); bitcode needs a name that ends in .bc")))
            }
        }
    }

    pub fn error(&self, diagnostic: &Diagnostic) -> Error {
        Error::in_text(&self.name, &self.text, diagnostic)
    }
}
