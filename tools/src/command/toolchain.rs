//! Finds and starts the outside programs.

use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode, ExitStatus, Stdio};
use std::{env, fs};

use super::error::{Error, Result};

#[derive(Clone, Copy)]
pub struct Tool {
    name: &'static str,
    debian_package: &'static str,
    /// The environment variable that names it instead of the search.
    variable: &'static str,
}

pub const CLANG: Tool = Tool { name: "clang", debian_package: "clang-22", variable: "HEXWEAVE_CLANG" };
pub const LLVM_DIS: Tool = Tool { name: "llvm-dis", debian_package: "llvm-22", variable: "HEXWEAVE_LLVM_DIS" };
pub const LLD: Tool = Tool { name: "ld.lld", debian_package: "lld-22", variable: "HEXWEAVE_LLD" };
pub const QEMU: Tool = Tool { name: "qemu-hexagon", debian_package: "qemu-user", variable: "HEXWEAVE_QEMU" };

impl Tool {
    /// The program on `PATH` with the highest version in its name, such as `clang-22`, or else the plain name.
    pub fn path(self) -> Result<PathBuf> {
        if let Some(path) = env::var_os(self.variable) {
            return Ok(path.into());
        }
        let search_path = env::var_os("PATH").unwrap_or_default();
        let entries = env::split_paths(&search_path).flat_map(fs::read_dir).flatten().flatten();
        let candidates = entries.filter_map(|entry| {
            let version = match entry.file_name().to_str()?.strip_prefix(self.name)? {
                "" => 0,
                suffix => suffix.strip_prefix('-')?.parse::<u32>().ok()?,
            };
            let metadata = fs::metadata(entry.path()).ok()?;
            (metadata.is_file() && metadata.permissions().mode() & 0o111 != 0).then(|| (version, entry.path()))
        });
        let Self { name, debian_package, variable } = self;
        candidates.min_by_key(|&(version, _)| std::cmp::Reverse(version)).map(|(_, path)| path).ok_or_else(|| {
            Error::new(format!(
                "{name} is not on PATH: install it (on Debian, `apt-get install {debian_package}`), or name it in {variable}"
            ))
        })
    }

    pub fn command(self) -> Result<Command> {
        self.path().map(Command::new)
    }
}

pub fn cannot_start(command: &Command, cause: std::io::Error) -> Error {
    Error::about(command.get_program().as_ref(), format!("cannot run: {cause}"))
}

fn check(command: &Command, status: ExitStatus) -> Result<()> {
    if status.success() {
        Ok(())
    } else {
        Err(Error::about(command.get_program().as_ref(), format!("failed ({status})")))
    }
}

pub fn status(command: &mut Command) -> Result<ExitStatus> {
    command.status().map_err(|cause| cannot_start(command, cause))
}

/// A child's status as a shell would report it.
pub fn exit_code(status: ExitStatus) -> ExitCode {
    ExitCode::from(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8)
}

/// Runs a command that must succeed.
pub fn finish(command: &mut Command) -> Result<()> {
    let status = status(command)?;
    check(command, status)
}

/// Runs a command that must succeed and returns its standard output. Its messages go straight to the user.
pub fn capture(command: &mut Command) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let finished = command.stdout(Stdio::piped()).spawn().and_then(|mut child| {
        child.stdout.take().map_or(Ok(0), |mut pipe| pipe.read_to_end(&mut bytes))?;
        child.wait()
    });
    check(command, finished.map_err(|cause| cannot_start(command, cause))?)?;
    Ok(bytes)
}
