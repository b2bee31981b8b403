//! Nests of every shape behave the same after they are jammed, unrolled and exchanged.

use std::fs;

use hexweave::{Body, Debugging, Driver, Program, Settings, pipeline};
use hexweave_mir::ir::interpret::{self, Argument};
use hexweave_mir::ir::{self, Function, Module};
use hexweave_tests::{FRONT_END, assert_same_as_clang, c_to_ir, project_path};

const PASSES: &str = "simplify canonical-loops hoist if-convert simplify canonical-loops unswitch uncarry simplify \
    canonical-loops plan-nests simplify canonical-loops carry";
const SIZES: [(i32, i32); 9] = [(0, 3), (3, 0), (1, 1), (2, 5), (3, 3), (4, 1), (5, 9), (9, 4), (8, 8)];
const WORDS: usize = 200;

fn read(name: &str) -> String {
    fs::read_to_string(project_path("tests/files/plan-nests").join(name)).unwrap()
}

fn names(source: &str) -> impl Iterator<Item = &str> {
    source.lines().filter_map(|line| line.strip_prefix("NEST(")?.strip_suffix(") {"))
}

fn transformed(module: &Module, functions: &[Function], passes: &str, jam_count: Option<u32>) -> Vec<Function> {
    let debugging = Debugging { verify_each: true, ..Debugging::default() };
    let mut settings = Settings { debugging, ..Settings::default() };
    settings.options.jam_count = jam_count;
    let passes: Vec<_> = passes.split(' ').map(|name| pipeline::find(name).unwrap()).collect();
    let program = Driver::new(&settings).unwrap().run_passes(Program::new(module.clone(), functions.to_vec()), &passes);
    let bodies = program.unwrap().bodies.into_iter();
    bodies.filter_map(|body| if let Body::Ssa(function) = body { Some(*function) } else { None }).collect()
}

fn buffer(words: usize, seed: u64) -> Argument {
    let mut random = fastrand::Rng::with_seed(seed);
    Argument::Buffer((0..words).flat_map(|_| (random.f32() - 0.3).to_le_bytes()).collect())
}

#[test]
fn planned_and_forced_factors_keep_the_behaviour() {
    let source = read("shapes.c");
    let (module, before) = ir::read(&c_to_ir(&source, FRONT_END)).unwrap();
    for jam_count in [None, Some(2), Some(3), Some(4)] {
        let after = transformed(&module, &before, PASSES, jam_count);
        for (name, (n, m)) in names(&source).flat_map(|name| SIZES.map(|size| (name, size))) {
            for second in [buffer(WORDS, 2), Argument::Inside { argument: 0, offset: 4 }] {
                let args = [
                    buffer(WORDS, 1),
                    second,
                    buffer(WORDS, 3),
                    Argument::Number(n.into()),
                    Argument::Number(m.into()),
                ];
                let outcome = interpret::compare(&module, &before, &after, name, &args);
                assert_eq!(outcome, Ok(()), "{name} with n={n}, m={m} and the factor {jam_count:?}");
            }
        }
    }
}

#[test]
fn exchanged_loops_keep_the_behaviour() {
    let (module, before) = ir::read(&read("interchange.ll")).unwrap();
    let after = transformed(&module, &before, "canonical-loops plan-nests", None);
    for height in [1, 2, 5] {
        let args = [buffer(64 * 6, 1), Argument::Number(0), Argument::Number(height)];
        assert_eq!(interpret::compare(&module, &before, &after, "columns", &args), Ok(()));
    }
}

#[test]
fn compiled_nests_match_clang_at_every_alignment() {
    let source = read("shapes.c");
    let nests = names(&source).collect::<Vec<_>>().join(", ");
    let main = format!(
        "#include <stdio.h>
        unsigned (*const nests[])(unsigned *, unsigned *, unsigned *, int, int) = {{{nests}}};
        _Alignas(8) unsigned words[1024];
        int main(void) {{
            for (unsigned nest = 0; nest < sizeof nests / sizeof *nests; nest++) {{
                unsigned sum = 1;
                for (int i = 0; i < 1024; i++) words[i] = sum = sum * 69069 + 1;
                for (int n = 0; n < 12; n++)
                    for (int m = 0; m < 12; m++)
                        sum = sum * 31 + nests[nest](words + 4 + n / 4 % 2, words + (n % 3 ? 300 : 6), words + 600, n, m);
                for (int i = 0; i < 1024; i++) sum = sum * 31 + words[i];
                printf(\"%u\\n\", sum);
            }}
            return 0;
        }}"
    );
    let flags = [FRONT_END, &["-fno-strict-aliasing"]].concat();
    assert_same_as_clang(&(source + &main), &flags, &[]);
}
