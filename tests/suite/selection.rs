//! Random expressions, shaped to meet the selector's patterns, give the same bytes as on the host. LLVM's own Hexagon
//! back end gets some of them wrong, even at `-O0`.

use std::fmt::Write;
use std::process::Command;

use fastrand::Rng;
use hexweave_tests::{HVX, Scratch, assert_same_as_clang, clang, project_path, run};
use pretty_assertions::assert_eq;

const WIDTHS: [u32; 7] = [8, 16, 16, 32, 32, 32, 64];
const ODD_WIDTHS: [u32; 10] = [3, 8, 17, 24, 32, 33, 48, 64, 100, 128];
const FUNCTIONS: usize = 150;

const DRIVER: &str = r#"
#include <stdio.h>
#include <string.h>
extern void (*const functions[])(void *, void *, int);
extern const int function_count;
static unsigned state = 1;
static unsigned next(void) { state ^= state << 13; state ^= state >> 17; return state ^= state << 5; }
int main(void) {
    static const unsigned edges[] = {0, 1, -1, 0x80000000, 0x7fffffff, 0x8000, 0x7fff, 0x80008000, 0xffff, 255, 128, -128};
    static unsigned in[64] __attribute__((aligned(8))), out[64] __attribute__((aligned(8)));
    for (int f = 0; f < function_count; f++) {
        unsigned hash = 0;
        for (int round = 0; round < 40; round++) {
            for (int i = 0; i < 64; i++) out[i] = next(), in[i] = next() % 3 ? next() >> next() % 2 * 27 : edges[next() % 12];
            functions[f](in, out, 1 + round % 3);
            for (int i = 0; i < 64; i++) hash = (hash ^ out[i]) * 16777619 + (hash >> 15);
        }
        printf("f%d %x\n", f, hash);
    }
    return 0;
}
"#;

struct Generator {
    rng: Rng,
    widths: &'static [u32],
    text: String,
    count: usize,
    /// Earlier values of the function, with their widths.
    values: Vec<(u32, String)>,
}

impl Generator {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn define(&mut self, instruction: String) -> String {
        self.count += 1;
        writeln!(self.text, "  %v{} = {instruction}", self.count).unwrap();
        format!("%v{}", self.count)
    }

    fn constant(&mut self, bits: u32) -> i128 {
        let (position, small, any) = (self.rng.u32(..bits), self.rng.i128(-9..40), self.rng.i128(..));
        let mask = !(-1 << position);
        let number = self.pick(&[
            0,
            1,
            -1,
            small,
            small,
            any,
            any % 3000,
            1 << position,
            !(1 << position),
            mask,
            !mask,
            255,
            65535,
        ]);
        number << (128 - bits) >> (128 - bits)
    }

    fn address(&mut self, base: &str, bits: u32) -> String {
        let align = if self.rng.u8(..12) == 0 { 1 } else { (bits.next_power_of_two() / 8).min(8) };
        let offset = if self.rng.u8(..3) == 0 { 0 } else { self.rng.u32(..24 / align) * align };
        let mut address = self.define(format!("getelementptr i8, ptr {base}, i32 {offset}"));
        if self.rng.u8(..8) == 0 {
            let any = self.expression(32, 1);
            let index = self.define(format!("and i32 {any}, 3"));
            address = self.define(format!("getelementptr [{align} x i8], ptr {address}, i32 {index}"));
        }
        format!("ptr {address}, align {align}")
    }

    fn leaf(&mut self, bits: u32) -> String {
        let earlier: Vec<_> = self.values.iter().filter(|value| value.0 == bits).map(|value| value.1.clone()).collect();
        if !earlier.is_empty() && self.rng.u8(..3) == 0 {
            return earlier[self.rng.usize(..earlier.len())].clone();
        }
        let whole = bits.next_multiple_of(8);
        let address = self.address("%from", whole);
        let loaded = self.define(format!("load i{whole}, {address}"));
        self.resize(loaded, whole, bits)
    }

    fn operand(&mut self, bits: u32, depth: u32) -> String {
        if self.rng.u8(..3) == 0 { self.constant(bits).to_string() } else { self.expression(bits, depth) }
    }

    fn resize(&mut self, value: String, from: u32, to: u32) -> String {
        let cast = if from > to { "trunc" } else { self.pick(&["sext", "zext"]) };
        if from == to { value } else { self.define(format!("{cast} i{from} {value} to i{to}")) }
    }

    fn call(&mut self, name: &str, bits: u32, operands: &[String]) -> String {
        let mut list: Vec<_> = operands.iter().map(|operand| format!("i{bits} {operand}")).collect();
        list.extend(matches!(name, "abs" | "ctlz" | "cttz").then(|| "i1 false".to_owned()));
        self.define(format!("call i{bits} @llvm.{name}.i{bits}({})", list.join(", ")))
    }

    fn float(&mut self, ty: &str, depth: u32) -> String {
        if depth == 0 || self.rng.u8(..3) == 0 {
            let (bits, cast) = (self.pick(self.widths), self.pick(&["sitofp", "uitofp"]));
            let number = self.expression(bits, depth.saturating_sub(1));
            return self.define(format!("{cast} i{bits} {number} to {ty}"));
        }
        let (x, y) = (self.float(ty, depth - 1), self.float(ty, depth - 1));
        match self.pick(&["fadd", "fsub", "fmul", "fdiv", "fneg", "fabs", "fma", "minnum", "maxnum"]) {
            "fneg" => self.define(format!("fneg {ty} {x}")),
            "fdiv" | "fma" if ty == "double" => self.define(format!("fmul {ty} {x}, 0.375")),
            "fabs" => self.define(format!("call {ty} @llvm.fabs.{}({ty} {x})", suffix(ty))),
            "fma" => self.define(format!("call {ty} @llvm.fma.{}({ty} {x}, {ty} {y}, {ty} 1.5)", suffix(ty))),
            name @ ("minnum" | "maxnum") => {
                self.define(format!("call {ty} @llvm.{name}.{}({ty} {x}, {ty} 2.5)", suffix(ty)))
            }
            name => self.define(format!("{name} {ty} {x}, {y}")),
        }
    }

    fn condition(&mut self, depth: u32) -> String {
        let (bits, below) = (self.pick(self.widths), depth.saturating_sub(1));
        match self.rng.u8(..if depth == 0 { 6 } else { 10 }) {
            0 => {
                let x = self.expression(bits, below);
                self.resize(x, bits, 1)
            }
            6 => {
                let ty = self.pick(&["float", "double"]);
                let kinds =
                    ["oeq", "ogt", "oge", "olt", "ole", "one", "ord", "ueq", "ugt", "uge", "ult", "ule", "une", "uno"];
                let (kind, x, y) = (self.pick(&kinds), self.float(ty, below), self.float(ty, below));
                self.define(format!("fcmp {kind} {ty} {x}, {y}"))
            }
            7 | 8 => {
                let (kind, x) = (self.pick(&["and", "or", "xor", "add", "icmp ult", "icmp eq"]), self.condition(below));
                let y = if self.rng.u8(..4) == 0 { "true".to_owned() } else { self.condition(below) };
                self.define(format!("{kind} i1 {x}, {y}"))
            }
            9 => {
                let (choice, x, y) = (self.condition(below), self.condition(below), self.condition(below));
                let (x, y) = self.pick(&[(&*x, &*y), ("true", &y), (&x, "false")]);
                self.define(format!("select i1 {choice}, i1 {x}, i1 {y}"))
            }
            _ => {
                let kind = self.pick(&["eq", "ne", "eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"]);
                let (x, y) = (self.expression(bits, below), self.operand(bits, below));
                self.define(format!("icmp {kind} i{bits} {x}, {y}"))
            }
        }
    }

    fn expression(&mut self, bits: u32, depth: u32) -> String {
        let value = if depth == 0 { self.leaf(bits) } else { self.operation(bits, depth - 1) };
        if self.rng.u8(..5) == 0 {
            self.values.push((bits, value.clone()));
        }
        value
    }

    fn operation(&mut self, bits: u32, depth: u32) -> String {
        let (kind, other) = (self.rng.u8(..24), self.pick(self.widths));
        if kind < 5 {
            let source = self.expression(other, depth);
            return self.resize(source, other, bits);
        } else if kind == 5 {
            let condition = self.condition(depth);
            return self.resize(condition, 1, bits);
        } else if kind == 6 && matches!(bits, 32 | 64) {
            // Not-a-number has many encodings, so it becomes zero.
            let ty = if bits == 32 { "float" } else { "double" };
            let number = self.float(ty, depth);
            let (is_number, raw) = (
                self.define(format!("fcmp ord {ty} {number}, 0.0")),
                self.define(format!("bitcast {ty} {number} to i{bits}")),
            );
            return self.define(format!("select i1 {is_number}, i{bits} {raw}, i{bits} 0"));
        } else if kind == 6 && bits > 8 {
            let small = self.leaf(8);
            let (cast, back) = self.pick(&[("sitofp", "fptosi"), ("uitofp", "fptoui")]);
            let (number, scale) = (
                self.define(format!("{cast} i8 {small} to float")),
                2f64.powi(self.rng.i32(-3..bits as i32 - 8).min(119)),
            );
            let scaled = self.define(format!("fmul float {number}, {:#x}", scale.to_bits()));
            return self.define(format!("{back} float {scaled} to i{bits}"));
        } else if kind < 9 {
            let halves = [0, 1].map(|_| {
                let half = self.expression((bits / 2).max(8), depth.min(1));
                self.resize(half, (bits / 2).max(8), bits)
            });
            return self.define(format!("mul i{bits} {}, {}", halves[0], halves[1]));
        }
        let x = self.expression(bits, depth);
        match kind {
            9..=15 => {
                let (name, y) =
                    (self.pick(&["add", "add", "sub", "mul", "and", "and", "or", "xor"]), self.operand(bits, depth));
                let (x, y) = if self.rng.u8(..5) == 0 { (y, x) } else { (x, y) };
                self.define(format!("{name} i{bits} {x}, {y}"))
            }
            16..=18 => {
                let (any, name) = (self.rng.u32(..bits), self.pick(&["shl", "lshr", "ashr"]));
                let mut amount = self.pick(&[any, bits / 2, bits / 2, bits / 2 - 1, 1, bits - 1]).to_string();
                if self.rng.u8(..4) == 0 {
                    let any = self.leaf(bits);
                    amount = self.define(format!("and i{bits} {any}, {}", (1 << bits.ilog2()) - 1));
                }
                self.define(format!("{name} i{bits} {x}, {amount}"))
            }
            19 => {
                let (condition, y) = (self.condition(depth), self.operand(bits, depth));
                let (x, y) = if self.rng.bool() { (y, x) } else { (x, y) };
                self.define(format!("select i1 {condition}, i{bits} {x}, i{bits} {y}"))
            }
            20 => {
                let narrow = self.pick(&[8, 16, 32]).min(bits - 1);
                let least: i128 = if self.rng.bool() { 0 } else { -1 << (narrow - 1) };
                let mut bounds = [("smax", least), ("smin", least + !(-1 << narrow))];
                self.rng.shuffle(&mut bounds);
                let count = self.pick(&[1, 2, 2]);
                bounds[..count].iter().fold(x, |x, (name, bound)| self.call(name, bits, &[x, bound.to_string()]))
            }
            21 => {
                let name = self.pick(&["sdiv", "udiv", "srem", "urem"]);
                let y = match self.constant(bits) {
                    divisor @ (..-1 | 1..) if self.rng.bool() => divisor.to_string(),
                    _ => {
                        let any = self.expression(bits, depth);
                        let even = self.define(format!("and i{bits} {any}, -3"));
                        self.define(format!("or i{bits} {even}, 1"))
                    }
                };
                self.define(format!("{name} i{bits} {x}, {y}"))
            }
            22 => {
                let name = self.pick(&["smin", "smax", "umin", "umax", "sadd.sat", "ssub.sat", "uadd.sat", "usub.sat"]);
                let y = self.operand(bits, depth);
                self.call(name, bits, &[x, y])
            }
            _ => match self.pick(&["abs", "ctpop", "ctlz", "cttz", "bitreverse", "bswap", "fshl", "fshr"]) {
                "bswap" if !bits.is_multiple_of(16) => x,
                name @ ("fshl" | "fshr") => {
                    let y = if self.rng.bool() { x.clone() } else { self.leaf(bits) };
                    let amount = self.operand(bits, 0);
                    self.call(name, bits, &[x, y, amount])
                }
                name => self.call(name, bits, &[x]),
            },
        }
    }

    fn statement(&mut self) {
        let (bits, depth) = (self.pick(self.widths), self.rng.u32(1..5));
        let (value, whole) = (self.operand(bits, depth), bits.next_multiple_of(8));
        let (mut value, address, bits) = (self.resize(value, bits, whole), self.address("%to", whole), whole);
        if self.rng.u8(..4) == 0 {
            let (name, old) =
                (self.pick(&["add", "sub", "and", "or"]), self.define(format!("load i{bits}, {address}")));
            value = self.define(format!("{name} i{bits} {old}, {value}"));
        }
        let skip = (self.rng.u8(..6) == 0).then(|| (self.condition(1), self.count));
        if let Some((condition, id)) = &skip {
            writeln!(self.text, "  br i1 {condition}, label %then{id}, label %join{id}\nthen{id}:").unwrap();
        }
        writeln!(self.text, "  store i{bits} {value}, {address}").unwrap();
        if let Some((_, id)) = skip {
            writeln!(self.text, "  br label %join{id}\njoin{id}:").unwrap();
        }
    }

    /// Half of the functions loop, and carry a value and their pointers from trip to trip.
    fn function(&mut self, index: usize) {
        let (bits, loops) = (self.pick(self.widths), self.rng.bool());
        let (first, back) =
            (self.constant(bits), |value: &str| if loops { format!(", [{value}, %latch]") } else { String::new() });
        let header = format!(
            "define void @f{index}(ptr %in, ptr %out, i32 %n) {{\nentry:\n  br label %body\nbody:\n  \
             %i = phi i32 [%n, %entry]{}\n  %from = phi ptr [%in, %entry]{}\n  %to = phi ptr [%out, %entry]{}\n  \
             %carried = phi i{bits} [{first}, %entry]{}\n",
            back("%left"),
            back("%from.next"),
            back("%to.next"),
            back("%kept")
        );
        self.text += &header;
        self.values = vec![(bits, "%carried".to_owned())];
        for _ in 0..self.rng.u8(1..5) {
            self.statement();
        }
        let (kept, from, to) = (self.expression(bits, 2), self.pick(&[8, 16, 64]), self.pick(&[8, 24]));
        let last = self.resize(kept.clone(), bits, 64);
        let exit = if loops { "br i1 %again, label %body, label %exit" } else { "br label %exit" };
        let tail = format!(
            "  br label %latch\nlatch:\n  %kept = freeze i{bits} {kept}\n  %from.next = getelementptr i8, ptr %from, i32 {from}\n  \
             %to.next = getelementptr i8, ptr %to, i32 {to}\n  %left = add i32 %i, -1\n  %again = icmp ne i32 %left, 0\n  \
             {exit}\nexit:\n  %last = getelementptr i8, ptr %out, i32 248\n  store i64 {last}, ptr %last, align 8\n  ret void\n}}\n"
        );
        self.text += &tail;
    }
}

fn suffix(ty: &str) -> &'static str {
    if ty == "float" { "f32" } else { "f64" }
}

fn module(seed: u64, widths: &'static [u32]) -> String {
    let mut generator =
        Generator { rng: Rng::with_seed(seed), widths, text: String::new(), count: 0, values: Vec::new() };
    (0..FUNCTIONS).for_each(|index| generator.function(index));
    let table: Vec<_> = (0..FUNCTIONS).map(|index| format!("ptr @f{index}")).collect();
    let mut text = generator.text;
    writeln!(text, "@functions = constant [{FUNCTIONS} x ptr] [{}]", table.join(", ")).unwrap();
    writeln!(text, "@function_count = constant i32 {FUNCTIONS}").unwrap();
    text
}

fn check(seed: u64, widths: &'static [u32], option_sets: &[&[&str]]) {
    let scratch = Scratch::new();
    let (source, reference) = (scratch.write("generated.ll", module(seed, widths)), scratch.path("reference"));
    run(Command::new("clang-22").args(["-w", "-lm", "-o"]).args([
        &reference,
        &source,
        &scratch.write("host.c", DRIVER),
    ]));
    let ir = run(clang().args(["-O0", "-S", "-emit-llvm", "-o", "-"]).arg(&source));
    let driver = scratch.clang_object("driver", DRIVER, &["-O1"]);
    let expected = run(&mut Command::new(reference));
    // The input stays behind if the check fails.
    let kept = std::env::temp_dir().join(format!("selection-{seed}.ll"));
    std::fs::write(&kept, &ir).unwrap();
    for options in option_sets {
        let actual = scratch.link_and_run(&[driver.clone(), scratch.hexweave_object("ours", &ir, options)]);
        assert_eq!(expected, actual, "{} with {options:?}", kept.display());
    }
    std::fs::remove_file(kept).unwrap();
}

/// `SELECTION_SEEDS=FIRST..END` runs other seeds.
fn seeds() -> std::ops::Range<u64> {
    let seeds = std::env::var("SELECTION_SEEDS").unwrap_or_else(|_| "0..1".to_owned());
    let (first, end) = seeds.split_once("..").expect("the seeds are a range");
    first.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn random_expressions_match_the_host() {
    seeds().for_each(|seed| check(seed, &WIDTHS, &[&["-O0"], &[], &["-Os", "-mcpu=hexagonv60"]]));
}

#[test]
fn random_expressions_of_odd_widths_match_the_host() {
    seeds().for_each(|seed| check(seed + (1 << 32), &ODD_WIDTHS, &[&[]]));
}

#[test]
fn vectors_aggregates_and_wide_integers_match_clang() {
    let source = std::fs::read_to_string(project_path("tests/programs/unusual_types.c")).unwrap();
    assert_same_as_clang(&source, &["-O0"], &["-O0"]);
    assert_same_as_clang(&source, &["-O2"], &[]);
    assert_same_as_clang(&source, &[HVX, &["-O1"]].concat(), &[]);
}
