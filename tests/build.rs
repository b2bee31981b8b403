//! Writes the macro that declares every `suite/*.rs` as a module of the one test program.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=suite");
    let mut declarations = Vec::new();
    for entry in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("suite"))? {
        let path = entry?.path();
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        if path.extension().is_some_and(|extension| extension == "rs") && name != "main" {
            declarations.push(format!("#[path = {path:?}] mod {name};\n"));
        }
    }
    declarations.sort();
    let out_dir = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let text =
        format!("#[macro_export] macro_rules! declare_suite_modules {{ () => {{ {} }} }}", declarations.concat());
    fs::write(out_dir.join("modules.rs"), text)
}
