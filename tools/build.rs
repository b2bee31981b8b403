//! Builds the QEMU plugin that `hexweave run` carries inside itself.

use std::env;
use std::path::Path;
use std::process::Command;

const PLUGIN: &str = "runtime/trace_plugin.rs";

fn main() {
    println!("cargo::rerun-if-changed={PLUGIN}");
    let variable = |name| env::var_os(name).unwrap_or_else(|| panic!("cargo sets {name}"));
    let mut rustc = Command::new(variable("RUSTC"));
    rustc.args([PLUGIN, "--edition=2024", "--crate-type=cdylib", "-O", "-Cpanic=abort", "-Cstrip=symbols", "-Clto"]);
    // A shared object cannot hold a C library of its own.
    rustc.arg("-Ctarget-feature=-crt-static").arg("--target").arg(variable("TARGET"));
    rustc.arg("-o").arg(Path::new(&variable("OUT_DIR")).join("trace_plugin.so"));
    assert!(rustc.status().is_ok_and(|status| status.success()), "{rustc:?} failed");
}
