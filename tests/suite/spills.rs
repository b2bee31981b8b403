//! Random C functions with more live values than registers, run against clang's build of them.

use hexweave_tests::{FRONT_END, assert_same_as_clang};
use std::fmt::Write;

struct Generator {
    random: fastrand::Rng,
    text: String,
    variables: usize,
    labels: u32,
}

impl Generator {
    fn variable(&mut self) -> String {
        format!("v{}", self.random.usize(..self.variables))
    }

    fn statements(&mut self, depth: u32) {
        for _ in 0..self.random.u32(2..9) {
            let [a, b, c, d] = [(); 4].map(|()| self.variable());
            let (opening, closing) = match self.random.u32(..if depth == 0 { 8 } else { 12 }) {
                0 => (format!("{a} ^= opaque({b}, {c});"), None),
                1 => (format!("{{ uint64_t old = {a}; {a} = {b}; {b} = {c}; {c} = {d}; {d} = old; }}"), None),
                2 => (format!("{a} += (uint64_t)(uint32_t){b} * (uint32_t)({c} >> 7);"), None),
                3 => (format!("{a} = {b} < {c} ? {a} + 1 : {d};"), None),
                4..8 => (format!("{a} += {b} * {}u ^ {c};", self.random.u32(..)), None),
                8 => (format!("if ({a} & 4) {{"), Some("}".to_owned())),
                9 => {
                    self.labels += 1;
                    let label = self.labels;
                    let table = format!("static void *const ways{label}[] = {{&&in{label}, &&out{label}}};");
                    (
                        format!("{table} if ({b} & 1) goto *ways{label}[{a} & 1]; in{label}: {c}++;"),
                        Some(format!("out{label}:;")),
                    )
                }
                _ => ("for (int i = 0; i < trips; i++) {".to_owned(), Some("}".to_owned())),
            };
            writeln!(self.text, "{opening}").unwrap();
            if let Some(closing) = closing {
                self.statements(depth - 1);
                writeln!(self.text, "{closing}").unwrap();
            }
        }
    }
}

fn function(seed: u64) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    let variables = random.usize(10..40);
    let mut text = format!("__attribute__((noinline)) uint32_t f{seed}(uint32_t x, int trips) {{\n");
    for index in 0..variables {
        writeln!(text, "uint{}_t v{index} = x = x * x + 12345;", if random.u8(..4) == 0 { 64 } else { 32 }).unwrap();
    }
    let mut generator = Generator { random, text, variables, labels: 0 };
    generator.statements(2);
    let sums: String = (0..variables).map(|index| format!("x = 31 * x + v{index} + (v{index} >> 31);\n")).collect();
    generator.text + &sums + "return x;\n}\n"
}

#[test]
fn crowded_functions_compute_what_clangs_do() {
    let seeds = 140..156;
    let functions: String = seeds.clone().map(function).collect();
    let calls: String = seeds
        .map(|seed| format!("for (int n = 0; n < 6; n++) printf(\"%u\\n\", f{seed}(977 * n + 1, n));\n"))
        .collect();
    let opaque = "__attribute__((noinline)) uint32_t opaque(uint32_t a, uint64_t b) { return a + (b >> 9); }";
    let source = format!(
        "#include <stdint.h>\n#include <stdio.h>\n{opaque}\n{functions}int main(void) {{\n{calls}return 0;\n}}\n"
    );
    for level in ["-O0", "-O3"] {
        assert_same_as_clang(&source, FRONT_END, &[level, "--verify-each"]);
    }
}
