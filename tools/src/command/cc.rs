//! `hexweave cc`. clang plans the jobs of a command line, and hexweave takes over those that generate code.

use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, ExitCode};

use hexweave_hexagon::emit::{self, Format};
use hexweave_mir::context::OptLevel;

use super::error::{Error, Result};
use super::input::{DEFAULT_TRIPLE, Input, KEEP_LOOPS};
use super::runtime::{self, Runtime};
use super::toolchain::{self, CLANG, LLD};
use super::{flags, output};
use crate::{Settings, TargetChoice};

/// Act as a C compiler: take a clang command line, and generate the code with hexweave
///
/// The target is hexagon-unknown-linux-musl on v67 unless --target or -mvNN says otherwise. Without --sysroot,
/// programs get the headers and the runtime of `hexweave run`, and are linked statically.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hexweave cc -O2 -c fir.c
  hexweave cc -O2 -mhvx main.c fir.c -o program
  make CC='hexweave cc'")]
pub struct Arguments {
    /// clang's flags and inputs
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

impl Arguments {
    fn has(&self, flags: &[&str]) -> bool {
        self.arguments.iter().any(|argument| flags.iter().any(|flag| argument == flag))
    }

    fn has_prefix(&self, prefixes: &[&str]) -> bool {
        self.arguments
            .iter()
            .any(|argument| prefixes.iter().any(|prefix| argument.as_encoded_bytes().starts_with(prefix.as_bytes())))
    }

    fn cpu(&self) -> Option<String> {
        let flags = self.arguments.iter().rev().filter_map(|argument| argument.to_str());
        let mut versions = flags.filter_map(|flag| flag.strip_prefix("-mv").or(flag.strip_prefix("-mcpu=hexagonv")));
        versions.find(|version| version.starts_with(char::is_numeric)).map(|version| format!("hexagonv{version}"))
    }

    /// clang with our defaults, which the user's flags follow and so override.
    fn clang(&self, runtime: &Runtime) -> Result<Command> {
        let mut clang = CLANG.command()?;
        clang.env("TMPDIR", runtime.path("")).arg(format!("--target={DEFAULT_TRIPLE}"));
        clang.args(["--start-no-unused-arguments", "-mv67", "-G0", "-fno-pic", "-fomit-frame-pointer"]);
        clang.args(KEEP_LOOPS).args(self.has_prefix(&["-mhvx"]).then_some("-mhvx-length=128b"));
        if !self.has_prefix(&["--sysroot"]) {
            clang.args(runtime.header_flags()).arg("-nostdlib");
        }
        clang.arg("--end-no-unused-arguments").args(&self.arguments);
        Ok(clang)
    }
}

/// The words of one job in the output of `clang -###`: each in quotes, with backslashes before `"`, `\` and `$`.
/// Leaves `text` after the job's line.
fn read_job(text: &mut &str) -> Vec<String> {
    let mut words = Vec::new();
    while let Some(quoted) = text.strip_prefix(" \"") {
        let (mut word, mut characters) = (String::new(), quoted.chars());
        while let Some(character) = characters.next().filter(|&character| character != '"') {
            word.extend(if character == '\\' { characters.next() } else { Some(character) });
        }
        words.push(word);
        *text = characters.as_str();
    }
    *text = text.split_once('\n').map_or("", |(_, rest)| rest);
    words
}

fn value_of<'a>(job: &'a [String], flag: &str) -> Option<&'a str> {
    job.iter().rposition(|word| word == flag).and_then(|position| job.get(position + 1)).map(String::as_str)
}

/// Runs a job of clang's own compiler only as far as IR, and compiles that.
fn generate_code(job: &[String], format: Format) -> Result<()> {
    let has = |flag: &str| job.iter().any(|word| word == flag);
    let mut front_end = Command::new(&job[0]);
    let replaced = ["-emit-obj", "-S", "-vectorize-loops", "-vectorize-slp"];
    front_end.args(job[1..].iter().filter(|word| !replaced.contains(&word.as_str()))).args(["-emit-llvm", "-o", "-"]);
    let name = format!("{} (as LLVM IR)", value_of(job, "-main-file-name").unwrap_or("input"));
    let input = Input::new(name, toolchain::capture(&mut front_end)?)?;

    let cpu = value_of(job, "-target-cpu").map(String::from);
    let mut settings = Settings { target: TargetChoice { cpu, ..TargetChoice::default() }, ..Settings::default() };
    let level = job.iter().rev().find_map(|word| word.strip_prefix("-O"));
    settings.options.opt_level = level.map_or(OptLevel::None, flags::opt_level);
    settings.options.remarks = format == Format::Assembly;
    let (function_sections, data_sections) = (has("-ffunction-sections"), has("-fdata-sections"));
    settings.output = emit::Settings { format, function_sections, data_sections };
    let code = crate::compile(&input.text, &settings).map_err(|diagnostic| input.error(&diagnostic))?;
    output::write(value_of(job, "-o").map(Path::new), &code)
}

fn link(job: &[String], triple: Option<&str>, arguments: &Arguments, runtime: &Runtime) -> Result<()> {
    let mut linker = LLD.command()?;
    // clang may have planned for Qualcomm's linker, which alone takes these two.
    let words = job[1..].iter().filter(|word| !word.starts_with("-march=") && !word.starts_with("-mcpu="));
    if arguments.has_prefix(&["--sysroot"]) {
        return toolchain::finish(linker.args(words));
    }
    // The runtime stands for these libraries, and the host's folder holds nothing for Hexagon.
    let is_dropped =
        |word: &str| ["-lm", "-lc", "-L/usr/lib", "-pie"].contains(&word) || word.starts_with("-dynamic-linker");
    linker.args(words.filter(|word| !is_dropped(word)));
    if !arguments.has(&["-shared", "-r", "-nostdlib", "-nodefaultlibs"]) {
        let target = TargetChoice { triple: triple.map(String::from), cpu: arguments.cpu(), ..TargetChoice::default() };
        linker.args(["--undefined=_start", "--start-lib"]).arg(runtime.object(&target)?).arg("--end-lib");
        // A trial link, so that a refusal leaves the old output whole.
        let mut trial = LLD.command()?;
        toolchain::finish(trial.args(linker.get_args()).arg("-o").arg(runtime.path("trial")))?;
        runtime::check_startable(&runtime.path("trial"))?;
    }
    toolchain::finish(&mut linker)
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let runtime = Runtime::unpack()?;
    let mut planner = arguments.clang(&runtime)?;
    let plan = planner.arg("-###").output().map_err(|cause| toolchain::cannot_start(&planner, cause))?;
    let printed = String::from_utf8(plan.stderr).map_err(|_| Error::new("the command line is not UTF-8"))?;
    let (mut rest, mut jobs) = (printed.as_str(), Vec::new());
    while !rest.is_empty() {
        jobs.push(read_job(&mut rest));
    }
    jobs.retain(|job| !job.is_empty());
    // Queries such as --version, and mistakes in the command line, are clang's to answer.
    if !plan.status.success() || jobs.is_empty() || arguments.has(&["-###"]) {
        return toolchain::status(&mut arguments.clang(&runtime)?).map(toolchain::exit_code);
    }
    printed.lines().filter(|line| line.contains(": warning: ")).for_each(|line| crate::note(&format!("{line}\n")));
    let triple = printed.lines().find_map(|line| line.strip_prefix("Target: "));
    for job in &jobs {
        let has = |flag: &str| job.iter().any(|word| word == flag);
        match job.get(1).map(String::as_str) {
            _ if job.iter().any(|word| word.starts_with("-flto")) => {
                return Err(Error::new("-flto is not supported: the linker would generate the code, not hexweave"));
            }
            Some("-cc1") if has("-emit-obj") => generate_code(job, Format::Object)?,
            Some("-cc1") if has("-S") && !has("-emit-llvm") => generate_code(job, Format::Assembly)?,
            Some("-cc1" | "-cc1as") => toolchain::finish(Command::new(&job[0]).args(&job[1..]))?,
            _ => link(job, triple, arguments, &runtime)?,
        }
    }
    Ok(ExitCode::SUCCESS)
}
