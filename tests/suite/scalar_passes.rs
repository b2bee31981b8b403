//! Random loop nests behave the same before and after the scalar passes.

use fastrand::Rng;
use hexweave::{Body, Debugging, Driver, Program, Settings, pipeline};
use hexweave_mir::ir::{self, interpret};
use hexweave_tests::{FRONT_END, Scratch, c_to_ir, run};
use std::process::Command;

const TYPES: [&str; 7] = ["int", "unsigned", "unsigned char", "signed char", "short", "unsigned short", "long long"];

/// Writes functions without undefined behaviour, whose loops end, over the globals of [`PRELUDE`].
struct Writer {
    random: Rng,
    counters: Vec<String>,
    names: u32,
}

const PRELUDE: &str = "unsigned char bytes[1024]; short halves[1024]; unsigned words[1024];\n";

impl Writer {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    /// A number between -40 and 40.
    fn small(&mut self) -> String {
        match self.random.usize(..5 + self.counters.len()) {
            0 | 1 => self.random.i32(-3..12).to_string(),
            2 => "n".to_owned(),
            3 => "m".to_owned(),
            4 => format!("(n + {})", self.random.i32(-2..3)),
            index => format!("(signed char){}", self.counters[index - 5]),
        }
    }

    fn place(&mut self) -> String {
        let (array, scale) = (self.pick(&["bytes", "halves", "words", "p", "q"]), self.pick(&["1", "2", "-1", "m"]));
        format!("{array}[500 + {} * {scale} + {}]", self.small(), self.small())
    }

    fn value(&mut self, depth: u32) -> String {
        match self.random.u32(..if depth == 0 { 4 } else { 10 }) {
            0 => format!("(unsigned){}", self.small()),
            1 => format!("(unsigned){}", self.place()),
            2 | 3 => self.pick(&["a", "b"]).to_owned(),
            4 => format!(
                "({} {} {}u)",
                self.value(depth - 1),
                self.pick(&["/", "%", ">>", "<<", "&", "*"]),
                self.random.u32(1..17)
            ),
            5 => format!("({} ? {} : {})", self.condition(depth - 1), self.value(depth - 1), self.value(depth - 1)),
            6 => format!("(unsigned)({}){}", self.pick(&TYPES), self.value(depth - 1)),
            _ => format!(
                "({} {} {})",
                self.value(depth - 1),
                self.pick(&["+", "+", "-", "*", "^", "|"]),
                self.value(depth - 1)
            ),
        }
    }

    fn condition(&mut self, depth: u32) -> String {
        match self.random.u32(..if depth == 0 { 2 } else { 4 }) {
            0 => format!("{} {} {}", self.small(), self.pick(&["<", "<=", "==", "!=", ">"]), self.small()),
            1 => format!("({} & {})", self.value(0), self.random.u32(1..8)),
            _ => format!("({} {} {})", self.condition(depth - 1), self.pick(&["&&", "||"]), self.condition(depth - 1)),
        }
    }

    fn body(&mut self, depth: u32) -> String {
        (0..self.random.u32(1..4)).map(|_| self.statement(depth)).collect()
    }

    fn statement(&mut self, depth: u32) -> String {
        match self.random.u32(..if depth == 0 { 5 } else { 12 }) {
            0 | 1 => format!("{} {} {};\n", self.pick(&["a", "b"]), self.pick(&["+=", "^=", "="]), self.value(2)),
            2 | 3 => format!("{} = {};\n", self.place(), self.value(2)),
            4 => format!("{} += {};\n", self.pick(&["words[3]", "q[1]", "*p"]), self.value(1)),
            5 => format!("if ({}) {{ {} }}\n", self.condition(1), self.body(depth - 1)),
            6 => format!("if ({}) {{ {} }} else {{ {} }}\n", self.condition(2), self.body(depth - 1), self.body(0)),
            7 if !self.counters.is_empty() => {
                format!("if ({}) {};\n", self.condition(1), self.pick(&["break", "continue", "return a"]))
            }
            _ => self.counted_loop(depth),
        }
    }

    /// Counters stay between -40 and 40, but for those of one byte that wrap.
    fn counted_loop(&mut self, depth: u32) -> String {
        self.names += 1;
        let (i, from, to, step) = (format!("i{}", self.names), self.small(), self.small(), self.random.u32(1..5));
        let (ty, style) = (self.pick(&["int", "int", "short", "signed char", "long long"]), self.random.u32(..8));
        if style < 6 {
            self.counters.push(i.clone());
        }
        let body = self.body(depth - 1);
        self.counters.retain(|counter| *counter != i);
        let (ty, inner) = match style {
            0 | 1 => (ty, format!("for (; {i} {} {to}; {i} += {step}) {{ {body} }}", self.pick(&["<", "<="]))),
            2 => (ty, format!("for (; {i} {} {to}; {i} -= {step}) {{ {body} }}", self.pick(&[">", ">="]))),
            3 => (ty, format!("do {{ {body} }} while (({i} += {step}) < {to});")),
            4 => (ty, format!("for (; {i} < {to} && {}; {i}++) {{ {body} }}", self.condition(0))),
            5 => (ty, format!("for (; {i} < {to}; {i} += 1 + (m & 3)) {{ {body} }}")),
            6 if depth == 1 => {
                ("unsigned char", format!("for (; {i} != (unsigned char){to}; {i} += 2 * {step} - 1) {{ {body} }}"))
            }
            _ => (
                ty,
                format!(
                    "for (short *r = halves + 500 + {i}, *end = halves + 500 + {to}; r < end; r += {step}) {{ b += *r; {body} }}"
                ),
            ),
        };
        format!("{{ {ty} {i} = {from}; {inner} a += {i}; }}\n")
    }
}

/// A program whose `main` calls `count` random functions, and sums up what they return and write.
fn program(seed: u64, count: u32) -> String {
    let mut writer = Writer { random: Rng::with_seed(seed), counters: Vec::new(), names: 0 };
    let (mut text, mut calls) = (PRELUDE.to_owned(), String::new());
    for index in 0..count {
        let body = writer.counted_loop(1 + index % 3) + &writer.body(2);
        let parameters = "(unsigned *p, unsigned *q, int n, int m, unsigned a, unsigned b)";
        text += &format!("__attribute__((noinline)) unsigned f{index}{parameters} {{\n{body}return a ^ b; }}\n");
        for _ in 0..3 {
            let [skew, n, m] = [0..3, -2..9, -3..6].map(|range| writer.random.i32(range));
            calls += &format!("sum = sum * 31 + f{index}(words, words + {skew}, {n}, {m}, sum, 77);\n");
        }
    }
    text + "unsigned run(void) { unsigned sum = 1;\n\
        for (int i = 0; i < 1024; i++) bytes[i] = halves[i] = words[i] = sum = sum * 69069 + 1, bytes[i] = sum >> 20;\n"
        + &calls
        + "for (int i = 0; i < 1024; i++) sum = sum * 31 + bytes[i] + halves[i] + words[i];\nreturn sum; }\n"
}

const PASSES: &str = "simplify canonical-loops hoist if-convert simplify canonical-loops hoist promote canonical-loops \
    reassociate reduce-strength";

fn check(text: &str, seed: u64) {
    let (module, before) = ir::read(text).unwrap();
    let settings =
        Settings { debugging: Debugging { verify_each: true, ..Debugging::default() }, ..Settings::default() };
    let passes: Vec<_> = PASSES.split(' ').map(|name| pipeline::find(name).unwrap()).collect();
    let program = Driver::new(&settings).unwrap().run_passes(Program::new(module, before.clone()), &passes);
    let Program { module, bodies } = program.unwrap_or_else(|error| panic!("seed {seed}: {error}"));
    let after =
        bodies.into_iter().filter_map(|body| if let Body::Ssa(function) = body { Some(*function) } else { None });
    assert_eq!(interpret::compare(&module, &before, &after.collect::<Vec<_>>(), "run", &[]), Ok(()), "seed {seed}");
}

/// `HEXWEAVE_SEEDS=100..200` tries other programs.
fn seeds() -> std::ops::Range<u64> {
    let range = std::env::var("HEXWEAVE_SEEDS").unwrap_or_else(|_| "0..4".to_owned());
    let (first, end) = range.split_once("..").expect("a range of seeds");
    first.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn optimised_ir_keeps_its_behaviour() {
    seeds().for_each(|seed| check(&c_to_ir(&program(seed, 12), FRONT_END), seed));
}

/// Such IR has top-tested loops, short-circuit branches and redundant loads.
#[test]
fn unoptimised_ir_keeps_its_behaviour() {
    for seed in seeds() {
        let scratch = Scratch::new();
        let raw = c_to_ir(&program(seed, 12), &["-O1", "-Xclang", "-disable-llvm-passes"]);
        check(&run(Command::new("opt-22").args(["-passes=mem2reg", "-S"]).arg(scratch.write("raw.ll", raw))), seed);
    }
}
