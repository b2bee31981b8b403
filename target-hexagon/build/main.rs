//! Turns `table/*.txt` into the static tables of `src/isa`.

mod generate;
mod relations;
mod table;

use std::path::Path;
use std::{env, fs};

fn read(name: &str) -> String {
    println!("cargo::rerun-if-changed=table/{name}");
    fs::read_to_string(Path::new("table").join(name)).expect("the instruction table is part of the crate")
}

fn main() {
    let (text, aliases) = (read("scalar.txt") + &read("hvx.txt"), read("aliases.txt"));
    let mut rows: Vec<_> = table::lines(&text).map(|columns| table::Row::parse(&columns)).collect();
    rows.sort_by(|a, b| a.name.cmp(&b.name));
    let mut aliases: Vec<_> = table::lines(&aliases).collect();
    aliases.sort();

    let out = env::var_os("OUT_DIR").expect("cargo sets OUT_DIR");
    let files = [("opcodes.rs", generate::opcodes(&rows)), ("table.rs", generate::tables(&rows, &aliases))];
    for (name, source) in files {
        fs::write(Path::new(&out).join(name), source).expect("OUT_DIR is writable");
    }
}
