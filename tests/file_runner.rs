//! Runs every file under `files/` as a test. `docs/testing.md` describes the format.

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs, iter};

use filecheck::{CheckerBuilder, NO_VARIABLES};
use libtest_mimic::{Arguments, Failed, Trial};

/// The markers of a command line, with the exit status that each expects.
const COMMAND_MARKERS: [(&str, i32); 2] = [("RUN:", 0), ("FAIL:", 1)];

fn commands(text: &str) -> impl Iterator<Item = (&str, i32)> {
    text.lines().filter_map(|line| {
        let comment = line.trim_start_matches([';', '/', '#', ' ']);
        COMMAND_MARKERS.iter().find_map(|&(marker, status)| Some((comment.strip_prefix(marker)?.trim(), status)))
    })
}

/// Standard output and then standard error of each command in the file, one command after the other.
fn run_commands(path: &Path, text: &str) -> Result<String, Failed> {
    let scratch = tempfile::tempdir()?;
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_hexweave"), scratch.path().join("hexweave"))?;
    let inherited = env::var_os("PATH").unwrap_or_default();
    let search_path = env::join_paths(iter::once(scratch.path().to_owned()).chain(env::split_paths(&inherited)))?;
    let mut printed = String::new();
    for (command, status) in commands(text) {
        let output = Command::new("bash")
            .args(["-o", "pipefail", "-c", &command.replace("%s", "\"$1\"").replace("%t", "\"$2\""), "test"])
            .args([path, &scratch.path().join("scratch")])
            .env("PATH", &search_path)
            .output()?;
        printed += &String::from_utf8_lossy(&output.stdout);
        printed += &String::from_utf8_lossy(&output.stderr);
        if output.status.code() != Some(status) {
            return Err(format!("`{command}` ended with {}, not {status}:\n{printed}", output.status).into());
        }
    }
    Ok(printed)
}

fn run_file(path: &Path) -> Result<(), Failed> {
    let text = fs::read_to_string(path)?;
    let checker = CheckerBuilder::new().text(&text)?.finish();
    if commands(&text).next().is_none() || checker.is_empty() {
        return Err("a file test needs a `RUN:` or `FAIL:` line and at least one check".into());
    }
    match checker.explain(&run_commands(path, &text)?, NO_VARIABLES)? {
        (true, _) => Ok(()),
        (false, explanation) => Err(explanation.into()),
    }
}

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).expect("the folder of file tests is readable");
    let paths = entries.map(|entry| entry.expect("the folder of file tests is readable").path());
    paths.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

fn main() -> ExitCode {
    let root = hexweave_tests::project_path("tests/files");
    let mut paths = files_under(&root);
    paths.sort();
    let trials = paths.into_iter().map(|path| {
        let name = path.strip_prefix(&root).unwrap_or(&path).display().to_string();
        Trial::test(name, move || run_file(&path))
    });
    libtest_mimic::run(&Arguments::from_args(), trials.collect()).exit_code()
}
