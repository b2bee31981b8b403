//! Our objects call clang's and are called by them, and frames, thread-local storage and shared objects work.

use std::fmt::Write;
use std::fs;
use std::process::Command;

use fastrand::Rng;
use hexweave_tests::{HVX, Scratch, assert_same_as_clang, c_to_ir, project_path, run};
use pretty_assertions::assert_eq;

const PRELUDE: &str = "
#include <stdarg.h>
typedef struct { char a; } s1;
typedef struct { char a[3]; } s3;
typedef struct { short a[3]; } s6;
typedef struct { float a, b; } s8;
typedef struct { char a[9]; } s9;
typedef struct { int a[3]; } s12;
typedef struct { long long a[2]; } s16;
typedef struct { int a[50]; } s200;
typedef short v4 __attribute__((vector_size(8)));
typedef char v32 __attribute__((vector_size(4)));
typedef int vector __attribute__((vector_size(128), aligned(128)));
typedef int pair __attribute__((vector_size(256), aligned(256)));
void fill(void *to, int bytes), note(const void *from, int bytes);
int any(void);
";

const DRIVER: &str = r#"
#include <stdio.h>
static unsigned state = 1, hash;
int any(void) { state ^= state << 13; state ^= state >> 17; return state ^= state << 5; }
void fill(unsigned char *to, int bytes) { while (bytes--) *to++ = any(); }
void note(const unsigned char *from, int bytes) { while (bytes--) hash = hash * 16777619 ^ *from++; }
extern void (*const callers[])(void);
int main(void) {
    for (int index = 0; callers[index]; index++) hash = 0, callers[index](), printf("%d %x\n", index, hash);
    return 0;
}
"#;

const NARROW: [&str; 5] = ["_Bool", "signed char", "unsigned char", "short", "unsigned short"];
/// For unnamed arguments. clang's `va_arg` disagrees with its own calls on smaller structures.
const PROMOTED: [&str; 7] = ["int", "int", "void *", "long long", "double", "s12", "s16"];
const OTHERS: [&str; 11] =
    ["float", "_Complex float", "_Complex double", "s1", "s3", "s6", "s8", "s9", "s200", "v4", "v32"];

fn make(ty: &str, name: &str) -> String {
    if NARROW.contains(&ty) {
        format!("{ty} {name} = any() >> 3;")
    } else {
        format!("{ty} {name}; fill(&{name}, sizeof {name});")
    }
}

/// A narrow value is seen as an `int`, so that a missing extension shows.
fn observe(ty: &str, name: &str) -> String {
    format!("{{ {} seen = {name}; note(&seen, sizeof seen); }}", if NARROW.contains(&ty) { "int" } else { ty })
}

/// The text of the callers and that of the callees.
fn signatures(seed: u64, count: usize, types: &[&str]) -> [String; 2] {
    let (mut rng, mut callers, mut callees) = (Rng::with_seed(seed), PRELUDE.to_owned(), PRELUDE.to_owned());
    for index in 0..count {
        let unnamed = if rng.u8(..3) == 0 { rng.usize(1..9) } else { 0 };
        let mut all: Vec<&str> = (0..rng.usize(..if types.contains(&"vector") { 24 } else { 11 }))
            .map(|_| types[rng.usize(..types.len())])
            .collect();
        // clang's own callee loses its place after some named arguments, and after a skipped r5.
        all.retain(|ty| unnamed == 0 || !["s9", "s12", "vector", "pair", "s1", "s3", "s6"].contains(ty));
        if unnamed > 0 {
            all.truncate(2);
            all.extend(vec!["int"; rng.usize(1..7)]);
        }
        let (named, result) = (all.len(), types[rng.usize(..types.len())]);
        all.extend((0..unnamed).map(|_| PROMOTED[rng.usize(..PROMOTED.len())]));
        let names: Vec<_> = (0..all.len()).map(|index| format!("a{index}")).collect();
        let mut list: Vec<_> = all.iter().zip(&names).take(named).map(|(ty, name)| format!("{ty} {name}")).collect();
        list.extend((unnamed > 0).then(|| "...".to_owned()));
        let list = if list.is_empty() { "void".to_owned() } else { list.join(", ") };

        writeln!(callees, "{result} f{index}({list}) {{").unwrap();
        for (position, (ty, name)) in all.iter().zip(&names).enumerate() {
            if position == named {
                writeln!(callees, "va_list first, rest; va_start(first, {}); va_copy(rest, first);", names[named - 1])
                    .unwrap();
            }
            writeln!(
                callees,
                "{}",
                observe(ty, &if position < named { name.clone() } else { format!("va_arg(rest, {ty})") })
            )
            .unwrap();
        }
        writeln!(callees, "{} return result; }}", make(result, "result")).unwrap();

        // Some calls go through a pointer, and some through a function that only passes its arguments on.
        let arguments = names.join(", ");
        writeln!(callers, "{result} f{index}({list}); {result} (*volatile pointer{index})({list}) = f{index};")
            .unwrap();
        let mut callee = format!("{}{index}", if rng.u8(..4) == 0 { "pointer" } else { "f" });
        if unnamed == 0 && rng.bool() {
            writeln!(
                callers,
                "__attribute__((noinline)) {result} relay{index}({list}) {{ return {callee}({arguments}); }}"
            )
            .unwrap();
            callee = format!("relay{index}");
        }
        let made: String = all.iter().zip(&names).map(|(ty, name)| make(ty, name)).collect();
        writeln!(callers, "void call{index}(void) {{ {made} {} }}", observe(result, &format!("{callee}({arguments})")))
            .unwrap();
    }
    let table: String = (0..count).map(|index| format!("call{index}, ")).collect();
    writeln!(callers, "void (*const callers[])(void) = {{ {table}0 }};").unwrap();
    [callers, callees]
}

fn check_both_directions(sources: [String; 2], flags: &[&str]) {
    let scratch = Scratch::new();
    let driver = scratch.clang_object("driver", DRIVER, &["-O1"]);
    let theirs =
        [0, 1].map(|side| scratch.clang_object(&format!("theirs{side}"), &sources[side], &[flags, &["-O1"]].concat()));
    let expected = scratch.link_and_run(&[driver.clone(), theirs[0].clone(), theirs[1].clone()]);
    for side in 0..2 {
        let ours = scratch.hexweave_object("ours", &c_to_ir(&sources[side], &[flags, &["-O1"]].concat()), &[]);
        let actual = scratch.link_and_run(&[driver.clone(), ours, theirs[1 - side].clone()]);
        let callees = sources[1].split("return result; }");
        let wrong: Vec<_> =
            expected.lines().zip(actual.lines()).zip(callees).filter(|((x, y), _)| x != y).map(|each| each.1).collect();
        assert_eq!(expected, actual, "side {side}: {}", wrong.concat());
    }
}

#[test]
fn random_signatures_on_musl() {
    check_both_directions(signatures(1, 100, &[&NARROW[..], &PROMOTED, &OTHERS].concat()), &[]);
}

#[test]
fn random_signatures_on_bare_metal() {
    check_both_directions(
        signatures(2, 50, &[&NARROW[..], &PROMOTED, &OTHERS].concat()),
        &["--target=hexagon-unknown-elf"],
    );
}

#[test]
fn random_signatures_with_vectors() {
    check_both_directions(signatures(3, 25, &["vector", "vector", "pair", "int", "double"]), HVX);
}

fn program(name: &str) -> String {
    fs::read_to_string(project_path("tests/programs").join(name)).expect("the program is there")
}

#[test]
fn frames_and_control_flow_match_clang() {
    let source = program("frames.c");
    assert_same_as_clang(&source, &["-O0"], &["-O0"]);
    assert_same_as_clang(&source, &["-O2"], &[]);
    assert_same_as_clang(&source, &["-Os", "-fPIC"], &["-Os"]);
    assert_same_as_clang(&source, &[HVX, &["-O1"]].concat(), &[]);
}

#[test]
fn shared_object_has_no_text_relocations() {
    let scratch = Scratch::new();
    let source =
        program("frames.c") + "extern __thread int theirs; __thread int ours; int sum(void) { return theirs + ours; }";
    let (object, library) =
        (scratch.hexweave_object("ours", &c_to_ir(&source, &["-O2", "-fPIC"]), &[]), scratch.path("ours.so"));
    run(Command::new("ld.lld-22").args(["-shared", "-z", "text"]).arg(object).arg("-o").arg(&library));
    let dynamic = run(Command::new("llvm-readelf-22").args(["--dynamic", "--relocs"]).arg(library));
    assert!(!dynamic.contains("TEXTREL"), "{dynamic}");
    for relocation in ["R_HEX_JMP_SLOT", "R_HEX_GLOB_DAT", "R_HEX_DTPMOD_32"] {
        assert!(dynamic.contains(relocation), "{relocation} is missing from {dynamic}");
    }
}
