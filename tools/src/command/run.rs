//! `hexweave run`.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use hexweave_hexagon::emit::Format;
use serde_json::json;

use super::emulator::{Emulator, Streams, Transcript};
use super::error::{Error, Result};
use super::flags::CodeFlags;
use super::input::{FrontEnd, Input};
use super::output;
use super::runtime::{self, Runtime};
use super::toolchain::{self, LLD};
use crate::profile::{self, Executable, Prediction};
use crate::{Driver, Settings};

const WITH_LINES: [&str; 3] = ["-gline-tables-only", "-fno-discard-value-names", "-fno-math-errno"];

/// Compile and link a program, run it on QEMU, and profile it
///
/// The program's input, output and exit status pass through. The profile goes to standard error; its cycles are
/// modelled, not measured on silicon.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hexweave run main.c fir.c -- 512
  hexweave run --compare --hvx main.c fir.c
  hexweave run --json --report profile.json ./a.out")]
pub struct Arguments {
    /// C, LLVM IR, assembly, objects and archives; or one static Hexagon executable
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// The program's arguments
    #[arg(last = true)]
    arguments: Vec<OsString>,
    /// Also build with clang -O3, check that the output is the same, and show both cycle counts
    #[arg(long)]
    compare: bool,
    /// Write the profile as JSON
    #[arg(long)]
    json: bool,
    /// Write the profile to this file instead of standard error
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Only run the program
    #[arg(long, conflicts_with_all = ["compare", "json", "report"])]
    no_profile: bool,
    /// Keep the executable under this name
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    front_end: FrontEnd,
    #[command(flatten)]
    code: CodeFlags,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Compiler {
    Hexweave,
    Clang,
}

struct Build<'a> {
    arguments: &'a Arguments,
    settings: Settings,
    runtime: &'a Runtime,
    predictions: Vec<Prediction>,
}

impl Build<'_> {
    fn object(&mut self, index: usize, path: &Path, compiler: Compiler) -> Result<PathBuf> {
        let (name, front_end, target) = (format!("{index}.o"), &self.arguments.front_end, &self.settings.target);
        let extension = path.extension().and_then(|extension| extension.to_str()).unwrap_or_default();
        if matches!(extension, "o" | "a") {
            return std::path::absolute(path).map_err(|cause| Error::about(path, cause));
        }
        if compiler == Compiler::Clang || matches!(extension, "s" | "S") {
            let mut clang = front_end.clang(target, self.runtime, &[&WITH_LINES[..], &["-O3", "-w"]].concat())?;
            clang.args((!target.features.is_empty()).then_some("-fvectorize"));
            toolchain::capture(clang.args(["-c", "-o"]).arg(self.runtime.path(&name)).arg("--").arg(path))?;
            return Ok(self.runtime.path(&name));
        }
        let flags = [&WITH_LINES[..], &["-O2", "-mllvm", "-disable-loop-idiom-all"]].concat();
        let input = Input::load_with(path, front_end, target, &flags)?;
        let driver = Driver::new(&self.settings).map_err(Error::new)?;
        let object = driver.read(&input.text, true).and_then(|program| {
            self.predictions.extend(profile::predict(&program));
            driver.compile(program)
        });
        self.runtime.write(&name, &object.map_err(|diagnostic| input.error(&diagnostic))?)
    }

    fn executable(&mut self, compiler: Compiler) -> Result<PathBuf> {
        let files = self.arguments.files.iter().enumerate();
        let objects = files.map(|(index, path)| self.object(index, path, compiler)).collect::<Result<Vec<_>>>()?;
        let program = self.runtime.path(if compiler == Compiler::Clang { "clang.out" } else { "a.out" });
        let mut linker = LLD.command()?;
        linker.args(["-static", "--gc-sections", "-o"]).arg(&program).args(objects);
        match &self.arguments.front_end.sysroot {
            Some(sysroot) => linker.args(c_library(sysroot)?),
            None => &mut linker,
        };
        // Beside a real C library, the runtime still supplies the division helpers.
        linker.args(["--undefined=_start", "--start-lib"]).arg(self.runtime.object(&self.settings.target)?);
        let name = if compiler == Compiler::Clang { "clang -O3's build for --compare" } else { "hexweave's build" };
        if !toolchain::status(linker.arg("--end-lib"))?.success() {
            return Err(Error::new(format!("{name} of the program does not link")));
        }
        runtime::check_startable(&program)?;
        Ok(program)
    }
}

/// The start-up objects and archives of the static C library under a system root.
fn c_library(sysroot: &Path) -> Result<Vec<PathBuf>> {
    let mut folders = ["usr/lib", "lib"].into_iter().map(|folder| sysroot.join(folder));
    let folder = folders.find(|folder| folder.join("libc.a").exists());
    let folder = folder.ok_or_else(|| Error::about(sysroot, "neither usr/lib nor lib holds a libc.a"))?;
    let names = ["crt1.o", "crti.o", "libc.a", "libm.a", "libclang_rt.builtins-hexagon.a", "crtn.o"];
    Ok(names.into_iter().map(|name| folder.join(name)).filter(|path| path.exists()).collect())
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let runtime = Runtime::unpack()?;
    let mut settings = arguments.code.settings();
    settings.output.format = Format::Object;
    let mut build = Build { arguments, settings, runtime: &runtime, predictions: Vec::new() };
    let program = match &arguments.files[..] {
        [file] if file.is_file() && fs::read(file).is_ok_and(|bytes| Executable::is_one(&bytes)) => {
            if arguments.compare {
                return Err(Error::about(file, "--compare needs sources, not an executable"));
            }
            file.clone()
        }
        _ => build.executable(Compiler::Hexweave)?,
    };
    let clang_program = arguments.compare.then(|| build.executable(Compiler::Clang)).transpose()?;
    if let Some(path) = arguments.output.as_ref().filter(|&path| *path != program) {
        fs::copy(&program, path).map_err(|cause| Error::about(path, cause))?;
    }

    let emulator = Emulator {
        runtime: &runtime,
        name: &arguments.files[0],
        arguments: &arguments.arguments,
        predictions: &build.predictions,
    };
    if arguments.no_profile {
        return toolchain::status(&mut emulator.command(&[], &program)?).map(toolchain::exit_code);
    }
    let mut transcript = Transcript::default();
    let streams = if arguments.compare { Streams::Recorded(&mut transcript) } else { Streams::Inherited };
    let ours = emulator.profile(&program, streams)?;
    let theirs = clang_program.map(|program| emulator.profile(&program, Streams::Replayed(&transcript))).transpose()?;
    let agrees = theirs.as_ref().is_none_or(|theirs| theirs.is_same_output && theirs.status == ours.status);

    let report = if arguments.json {
        let mut object = ours.profile.json();
        if let Some(theirs) = &theirs {
            object["same_output"] = json!(agrees);
            object["clang"] = theirs.profile.json();
        }
        format!("{object:#}\n")
    } else {
        let verdict = if agrees { "the same output as clang -O3\n" } else { "" };
        let comparison = theirs.map(|theirs| format!("\n{}{verdict}", ours.profile.beside(&theirs.profile)));
        format!("{}{}", ours.profile, comparison.unwrap_or_default())
    };
    match &arguments.report {
        Some(path) => output::write(Some(path), report.as_bytes())?,
        None => crate::note(&report),
    }
    if agrees {
        Ok(toolchain::exit_code(ours.status))
    } else {
        Err(Error::new("the output or the exit status differs from that under clang -O3"))
    }
}
