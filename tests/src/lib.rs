//! What the integration tests share: the outside tools, and running programs on QEMU.

pub mod nests;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::{env, fs};

use pretty_assertions::assert_eq;
use tempfile::TempDir;

include!(concat!(env!("OUT_DIR"), "/modules.rs"));

/// The flags with which the judge turns C into IR: optimised, with every loop rolled and scalar.
pub const FRONT_END: &[&str] = &[
    "-O2",
    "-mllvm=-unroll-full-max-count=0",
    "-mllvm=-unroll-max-count=1",
    "-mllvm=-unroll-allow-peeling=false",
    "-fno-vectorize",
    "-fno-slp-vectorize",
];

/// The clang flags that turn HVX on.
pub const HVX: &[&str] = &["-mhvx", "-mhvx-length=128b"];

/// A path given from the top of the project.
pub fn project_path(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(relative)
}

/// The C files of one of the judge's folders, such as `kernels` or `traps`, in order.
pub fn judge_sources(folder: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(project_path("tests/judge").join(folder)).expect("the judge has this folder");
    let mut paths: Vec<_> = entries.map(|entry| entry.expect("the folder is readable").path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "c"));
    paths.sort();
    paths
}

/// The folder of the programs that cargo built for this test run.
fn build_folder() -> PathBuf {
    let test_program = env::current_exe().expect("the test program has a path");
    test_program.ancestors().nth(2).expect("cargo puts test programs in `deps`").to_owned()
}

/// The `hexweave` command.
pub fn hexweave() -> Command {
    Command::new(build_folder().join("hexweave"))
}

/// clang for Hexagon v67 with the judge's flags, and the headers of hexweave's runtime.
pub fn clang() -> Command {
    let mut command = Command::new("clang-22");
    command.args(["--target=hexagon-unknown-linux-musl", "-mv67", "-G0", "-ffreestanding", "-fno-pic", "-w"]);
    command.arg("-nostdlibinc").arg("-idirafter").arg(project_path("tools/runtime/include"));
    command
}

/// Runs a command that must succeed, and returns its standard output.
#[track_caller]
pub fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{command:?} ended with {}\n{stderr}\n{stdout}", output.status);
    stdout.into_owned()
}

/// Runs a command that must end with status 1, and returns its standard error.
#[track_caller]
pub fn run_refused(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
    let stderr = String::from_utf8_lossy(&output.stderr).into_owned();
    assert_eq!(output.status.code(), Some(1), "{command:?}\n{stderr}");
    stderr
}

/// The IR that clang makes of a C file under `flags`, which are often [`FRONT_END`].
#[track_caller]
pub fn file_to_ir(source: &Path, flags: &[&str]) -> String {
    run(clang().args(flags).args(["-S", "-emit-llvm", "-o", "-"]).arg(source))
}

/// The IR that clang makes of C text under `flags`.
#[track_caller]
pub fn c_to_ir(source: &str, flags: &[&str]) -> String {
    file_to_ir(&Scratch::new().write("source.c", source), flags)
}

/// The runtime of `hexweave run` as clang compiles it, so that it is the same on both sides of a comparison.
fn runtime_object() -> &'static Path {
    static OBJECT: OnceLock<PathBuf> = OnceLock::new();
    OBJECT.get_or_init(|| {
        let object = build_folder().join("runtime.o");
        run(clang().args(["-O1", "-c"]).arg(project_path("tools/runtime/runtime.c")).arg("-o").arg(&object));
        object
    })
}

/// A folder for one test's files, removed when it is dropped.
pub struct Scratch(TempDir);

impl Default for Scratch {
    fn default() -> Self {
        Self::new()
    }
}

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::tempdir().expect("a temporary folder can be made"))
    }

    pub fn folder(&self) -> &Path {
        self.0.path()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        fs::write(self.path(name), contents).expect("the temporary folder is writable");
        self.path(name)
    }

    /// Compiles C text with clang alone, to `NAME.o`.
    #[track_caller]
    pub fn clang_object(&self, name: &str, source: &str, flags: &[&str]) -> PathBuf {
        let object = self.path(&format!("{name}.o"));
        run(clang().args(flags).arg("-c").arg(self.write(&format!("{name}.c"), source)).arg("-o").arg(&object));
        object
    }

    /// Compiles IR text with `hexweave compile OPTIONS`, to `NAME.o`.
    #[track_caller]
    pub fn hexweave_object(&self, name: &str, ir: &str, options: &[&str]) -> PathBuf {
        let (input, object) = (self.write(&format!("{name}.ll"), ir), self.path(&format!("{name}.o")));
        run(hexweave().arg("compile").args(options).arg(input).arg("-o").arg(&object));
        object
    }

    /// Links objects, one of which defines `main`, with the runtime.
    #[track_caller]
    pub fn link(&self, objects: &[PathBuf]) -> PathBuf {
        let program = self.path("program");
        let mut linker = Command::new("ld.lld-22");
        linker.args(["-static", "--threads=1"]).args(objects);
        run(linker.arg("--start-lib").arg(runtime_object()).arg("--end-lib").arg("-o").arg(&program));
        program
    }

    /// Links as [`Scratch::link`] does and runs on QEMU. The program must end with status 0; this returns what it printed.
    #[track_caller]
    pub fn link_and_run(&self, objects: &[PathBuf]) -> String {
        run(Command::new("timeout").args(["120", "qemu-hexagon"]).arg(self.link(objects)))
    }
}

/// Checks that a C program prints the same under `clang -O0` as when clang makes IR of it under `flags` and
/// `hexweave compile OPTIONS` compiles that.
#[track_caller]
pub fn assert_same_as_clang(source: &str, flags: &[&str], options: &[&str]) {
    let scratch = Scratch::new();
    let expected = scratch.link_and_run(&[scratch.clang_object("reference", source, &[flags, &["-O0"]].concat())]);
    assert!(!expected.is_empty(), "the program prints nothing to compare");
    assert_eq!(expected, scratch.link_and_run(&[scratch.hexweave_object("ours", &c_to_ir(source, flags), options)]));
}
