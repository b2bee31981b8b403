//! Every intrinsic that clang's headers declare for v67 gives the same bytes as through clang.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use fastrand::Rng;
use hexweave_tests::{HVX, Scratch, assert_same_as_clang, c_to_ir, clang, run};
use pretty_assertions::assert_eq;

const DRIVER: &str = r#"
#include <stdio.h>
#include <string.h>
extern const struct { const char *name; void (*run)(void *, void *); } cases[];
static unsigned state = 1;
static unsigned next(void) { state ^= state << 13; state ^= state >> 17; return state ^= state << 5; }
int main(void) {
    static const unsigned edges[] = {0, 1, -1, 0x80000000, 0x7fffffff, 0x80008000, 0x7fff7fff, 0x80808080, 0xffff, 0x3f800000};
    static unsigned in[ROUNDS][320] __attribute__((aligned(256))), out[128] __attribute__((aligned(256)));
    for (int round = 0; round < ROUNDS; round++)
        for (int i = 0; i < 320; i++) in[round][i] = next() % 4 < round % 4 ? edges[next() % 10] : next() >> next() % 4 / 3 * 27;
    for (int index = 0; cases[index].name; index++) {
        unsigned hash = 0;
        for (int round = 0; round < ROUNDS; round++) {
            for (int i = 0; i < WORDS; i++) out[i] = 0;
            cases[index].run(in[round], out);
            for (int i = 0; i < WORDS; i++) hash = (hash ^ out[i]) * 16777619 + (hash >> 15);
        }
        printf("%s %x\n", cases[index].name, hash);
    }
    return 0;
}
"#;

const TYPES: &str = "
#include <hexagon_protos.h>
#include <hexagon_types.h>
typedef int Word32, Byte; typedef unsigned UWord32; typedef long long Word64; typedef unsigned long long UWord64;
typedef float Float32; typedef double Float64;
";

/// The least, the greatest or a random value of an immediate that a prototype calls `Is8`, `Iu6_2` or the like.
fn immediate(name: &str, variant: usize, rng: &mut Rng) -> Option<i64> {
    let (sign, size) = name.strip_prefix('I')?.split_at_checked(1)?;
    let (bits, shift) = size.split_once('_').unwrap_or((size, "0"));
    let (bits, shift): (u32, u32) = (bits.parse().ok()?, shift.parse().ok()?);
    let least = if sign.eq_ignore_ascii_case("u") { 0 } else { -1 << (bits - 1) };
    let most = least + (1 << bits) - 1;
    Some([least + i64::from(sign == "m"), most, rng.i64(least + 1..=most)][variant] << shift)
}

/// A call on the input's bytes, with its result stored, unless the intrinsic needs memory of its own.
fn statement(prototype: &str, variant: usize, rng: &mut Rng) -> Option<String> {
    let (head, parameters) = prototype.trim_end().strip_suffix(')')?.split_once('(')?;
    let (result, name) = head.split_once(' ')?;
    let mut arguments = Vec::new();
    for ((ty, name), offset) in parameters.split(", ").filter_map(|each| each.split_once(' ')).zip((0..).step_by(256)) {
        arguments.push(match (immediate(name, variant, rng), ty) {
            (Some(number), _) => number.to_string(),
            (_, "HVX_VectorPred*") => {
                format!("(((HVX_Vector *)out)[2] = *(HVX_Vector *)(in + {offset}), (HVX_Vector *)out + 2)")
            }
            (_, "HVX_Vector*") if name == "Rt" => "(HVX_Vector *)out".to_owned(),
            (_, "HVX_Vector*" | "Address" | "void**") => return None,
            _ if name == "Mu" => return None,
            _ => format!("*({ty} *)(in + {offset})"),
        });
    }
    let call = format!("{name}({})", arguments.join(", "));
    Some(if result == "void" { call } else { format!("(({result} *)out)[{variant}] = {call}") })
}

fn check_header(header: &str, flags: &[&str], sizes: &[&str], least_count: usize) {
    let folder = run(clang().arg("-print-resource-dir"));
    let text = fs::read_to_string(Path::new(folder.trim()).join("include").join(header)).expect("clang has the header");
    let (mut rng, mut source, mut table) = (Rng::with_seed(1), TYPES.to_owned(), String::new());
    for prototype in text.lines().filter_map(|line| line.trim().strip_prefix("C Intrinsic Prototype: ")) {
        let name = prototype.split([' ', '(']).nth(1).expect("a prototype has a name");
        let variants = if prototype.contains(" I") { 0..3 } else { 0..1 };
        let Some(statements) =
            variants.map(|variant| statement(prototype, variant, &mut rng)).collect::<Option<Vec<_>>>()
        else {
            continue;
        };
        writeln!(
            source,
            "#ifdef {name}\nvoid run_{name}(char *in, char *out) {{ {}; }}\n#endif",
            statements.join("; ")
        )
        .unwrap();
        writeln!(table, "#ifdef {name}\n{{\"{name}\", run_{name}}},\n#endif").unwrap();
    }
    writeln!(source, "const struct {{ const char *name; void (*run)(char *, char *); }} cases[] = {{\n{table}{{0}}}};")
        .unwrap();

    let scratch = Scratch::new();
    let driver = scratch.clang_object("driver", DRIVER, &[sizes, &["-O1"]].concat());
    let flags = [flags, &["-O1"]].concat();
    let expected = scratch.link_and_run(&[driver.clone(), scratch.clang_object("reference", &source, &flags)]);
    assert!(expected.lines().count() >= least_count, "only {} intrinsics ran", expected.lines().count());
    assert_eq!(
        expected,
        scratch.link_and_run(&[driver, scratch.hexweave_object("ours", &c_to_ir(&source, &flags), &[])])
    );
}

#[test]
fn each_scalar_intrinsic_matches_clang() {
    check_header("hexagon_protos.h", &[], &["-DROUNDS=200", "-DWORDS=6"], 830);
}

#[test]
fn each_vector_intrinsic_matches_clang() {
    check_header("hvx_hexagon_protos.h", HVX, &["-DROUNDS=16", "-DWORDS=128"], 370);
}

#[test]
fn intrinsics_with_addresses_match_clang() {
    let source = fs::read_to_string(hexweave_tests::project_path("tests/programs/addressing_intrinsics.c")).unwrap();
    for level in ["-O0", "-O2"] {
        assert_same_as_clang(&source, &[HVX, &[level]].concat(), &[level]);
    }
}
