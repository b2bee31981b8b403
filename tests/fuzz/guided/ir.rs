//! Any text, read as LLVM IR or machine IR, compiles or is refused without a panic.

#![no_main]

use hexweave_hexagon::emit::Format;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let mut settings = hexweave::Settings { threads: 1, ..Default::default() };
    settings.output.format = Format::Object;
    let _ = hexweave::compile(text, &settings);
});
