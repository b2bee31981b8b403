//! Trip counts beside those of LLVM's scalar evolution.

use hexweave_tests::{FRONT_END, Scratch, c_to_ir, file_to_ir, hexweave, judge_sources, run};
use serde_json::Value;
use std::process::Command;

/// Each library's header, and the macro that brings in its code.
const STB: &[(&str, &str)] = &[
    ("stb_c_lexer", "STB_C_LEXER_IMPLEMENTATION"),
    ("stb_ds", "STB_DS_IMPLEMENTATION"),
    ("stb_dxt", "STB_DXT_IMPLEMENTATION"),
    ("stb_hexwave", "STB_HEXWAVE_IMPLEMENTATION"),
    ("stb_image", "STB_IMAGE_IMPLEMENTATION"),
    ("stb_image_resize", "STB_IMAGE_RESIZE_IMPLEMENTATION"),
    ("stb_image_write", "STB_IMAGE_WRITE_IMPLEMENTATION"),
    ("stb_perlin", "STB_PERLIN_IMPLEMENTATION"),
    ("stb_rect_pack", "STB_RECT_PACK_IMPLEMENTATION"),
    ("stb_sprintf", "STB_SPRINTF_IMPLEMENTATION"),
    ("stb_truetype", "STB_TRUETYPE_IMPLEMENTATION"),
    ("stb_vorbis", "STB_VORBIS_IMPLEMENTATION"),
];

/// Each loop that LLVM counts: its function, its header, and its trip count if that is constant.
fn counted_by_llvm(report: &str) -> Vec<(&str, &str, Option<u128>)> {
    let mut function = "";
    let mut loops = Vec::new();
    for line in report.lines() {
        function = line.strip_prefix("Determining loop execution counts for: @").unwrap_or(function);
        let Some((header, rest)) = line.strip_prefix("Loop %").and_then(|rest| rest.split_once(": ")) else { continue };
        let Some(count) = rest.trim_start_matches("<multiple exits> ").strip_prefix("backedge-taken count is ") else {
            continue;
        };
        let constant = count.strip_prefix('i').and_then(|rest| rest.split_once(' ')).map(|(bits, number)| {
            let number: i128 = number.parse().unwrap_or((number == "true").into());
            number.rem_euclid(1 << bits.parse::<u32>().unwrap()) as u128 + 1
        });
        loops.push((function, header, constant));
    }
    loops
}

/// Returns how many loops LLVM counts, and a line for each that has no count here or another one.
fn compare(ir: &str) -> (usize, Vec<String>) {
    let scratch = Scratch::new();
    let input = scratch.write("input.ll", ir);
    let mut opt = Command::new("opt-22");
    opt.args(["-passes=print<scalar-evolution>", "-scalar-evolution-classify-expressions=0", "-disable-output"]);
    let report = String::from_utf8(opt.arg(&input).output().expect("opt-22 runs").stderr).unwrap();
    let ours: Vec<Value> =
        serde_json::from_str(&run(hexweave().args(["loops", "--json", "--counts-only"]).arg(&input))).unwrap();
    let counted = counted_by_llvm(&report);
    let faults = counted.iter().filter_map(|&(function, header, constant)| {
        let found = ours.iter().find(|each| each["function"] == function && each["header"] == header);
        let count = found
            .filter(|each| each["conditions"] == serde_json::json!([]))
            .and_then(|each| each["trip_count"].as_str());
        let agrees = count.is_some_and(|count| constant.is_none_or(|constant| count == constant.to_string()));
        (!agrees).then(|| format!("{function} %{header}: {count:?}, but LLVM has {constant:?}"))
    });
    (counted.len(), faults.collect())
}

#[track_caller]
fn assert_all_agree(files: impl Iterator<Item = String>, least_loops: usize) {
    let (counts, faults): (Vec<usize>, Vec<Vec<String>>) = files.map(|ir| compare(&ir)).unzip();
    assert!(faults.concat().is_empty(), "{}", faults.concat().join("\n"));
    let loops: usize = counts.iter().sum();
    println!("LLVM counts {loops} loops");
    assert!(loops >= least_loops, "only {loops} loops were compared");
}

#[test]
fn kernels_have_every_count_that_llvm_has() {
    let sources = [judge_sources("kernels"), judge_sources("traps")].concat();
    assert_all_agree(sources.iter().map(|source| file_to_ir(source, FRONT_END)), 90);
}

pub fn stb_as_ir() -> impl Iterator<Item = String> {
    let prelude = "#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n";
    let source = move |(name, switch): &(&str, &str)| {
        format!("{prelude}#define {switch}\n#include \"/usr/include/stb/{name}.h\"\n")
    };
    STB.iter().map(move |library| c_to_ir(&source(library), FRONT_END))
}

#[test]
fn stb_has_every_count_that_llvm_has() {
    assert_all_agree(stb_as_ir(), 400);
}
