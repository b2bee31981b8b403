//! Any text, read as inline assembly, assembles or is refused without a panic.

#![no_main]

use hexweave_hexagon::Hexagon;
use hexweave_hexagon::emit::{self, Format, Settings};
use hexweave_mir::ir::Module;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let module = Module { assembly: text.into(), ..Module::default() };
    let target = Hexagon { hvx: Some(67), ..Hexagon::default() };
    for format in [Format::Object, Format::Assembly] {
        let _ = emit::module(&module, Vec::new(), &target, &Settings { format, ..Settings::default() });
    }
});
