//! Hand-written machine loops of every shape, converted to hardware loops and run on QEMU.

use crate::trip_counts::stb_as_ir;
use hexweave_tests::{FRONT_END, Scratch, file_to_ir, hexweave, judge_sources, run};
use serde_json::Value;
use std::fmt::Write;

/// For each predicate: its C operator, whether it is signed, the compare's stem, whether the compare's operands are
/// exchanged, and whether the loop goes on while it is false.
const PREDICATES: [(&str, bool, &str, bool, bool); 10] = [
    ("==", false, "eq", false, false),
    ("!=", false, "eq", false, true),
    (">", true, "gt", false, false),
    ("<=", true, "gt", false, true),
    ("<", true, "gt", true, false),
    (">=", true, "gt", true, true),
    (">", false, "gtu", false, false),
    ("<=", false, "gtu", false, true),
    ("<", false, "gtu", true, false),
    (">=", false, "gtu", true, true),
];

#[derive(Clone, Copy)]
struct Counter {
    bits: u32,
    predicate: usize,
    /// None for the step that the caller passes.
    step: Option<i64>,
    tests_before_bump: bool,
    /// A narrow counter is extended and compared as a word.
    extends: bool,
}

impl Counter {
    /// `unsigned NAME(long long start, long long bound, long long step)`. `leave` is the start of the header: it sets
    /// `%9` to the result, and `%8` to whether to return at once.
    fn function(self, name: &str, leave: &str) -> String {
        let (_, signed, stem, exchanged, negated) = PREDICATES[self.predicate];
        let (class, part, add) = if self.bits == 64 { ("pair", "", "A2_addp") } else { ("general", ".lo", "A2_add") };
        let mut setup = String::new();
        let step = self.step.map_or(format!("%2{part}"), |step| {
            let (low, high) = (step as i32, step >> 32);
            setup = format!("%20:general = A2_tfrsi #{low}\n%21:general = A2_tfrsi #{high}\n%22:pair = PAIR %20, %21");
            if self.bits == 64 { "%22" } else { "%20" }.to_owned()
        });
        let (mut tested, mut bound) = (if self.tests_before_bump { "%4" } else { "%6" }, format!("%1{part}"));
        let mut extension = String::new();
        let compare = match self.bits {
            8 | 16 if self.extends => {
                let extract = if signed { "S4_extract" } else { "S2_extractu" };
                extension = format!("%10:general = {extract} {tested}, #{}, #0", self.bits);
                tested = "%10";
                format!("C2_cmp{stem}")
            }
            8 => format!("A4_cmpb{stem}"),
            16 => format!("A4_cmph{stem}"),
            32 => format!("C2_cmp{stem}"),
            _ => format!("C2_cmp{stem}p"),
        };
        let mut tested = tested.to_owned();
        if exchanged {
            std::mem::swap(&mut tested, &mut bound);
        }
        let successors = if negated { "block3, block1" } else { "block1, block3" };
        format!(
            "machine @{name} ssa {{
            block0:
              %0:pair(r1:0), %1:pair(r3:2), %2:pair(r5:4) = ARGUMENTS
              %3:general = A2_tfrsi #0
              lc0 = A2_tfrrcr %3
              {setup}
              jump block1
            block1:
              %4:{class} = phi [%0{part}, block0], [%6, block2]
              %5:general = phi [%3, block0], [%9, block2]
              {leave}
              branch %8, block3, block2
            block2:
              %6:{class} = {add} %4, {step}
              {extension}
              %7:predicate = {compare} {tested}, {bound}
              branch %7, {successors}
            block3:
              J2_jumpr r31, %9(r0)
            }}\n"
        )
    }

    /// The C for the test of `tested` against `bound`.
    fn test_in_c(self) -> String {
        let (operator, signed, ..) = PREDICATES[self.predicate];
        let ty = |bits| format!("({}int{bits}_t)", if signed { "" } else { "u" });
        let wide = ty(if self.extends { self.bits.max(32) } else { self.bits });
        format!("{wide}{}tested {operator} {wide}bound", ty(self.bits))
    }
}

/// Compiles the functions and runs `main` of the driver. Returns its output, and how many loops were converted.
fn convert_and_run(functions: &str, driver: &str, flags: &[&str]) -> (String, usize) {
    let scratch = Scratch::new();
    let (input, object) = (scratch.write("loops.mir", functions), scratch.path("loops.o"));
    let converted = run(hexweave().args(["opt", "--passes", "hardware-loops", "--verify-each"]).arg(&input));
    run(hexweave().arg("compile").arg(&input).arg("-o").arg(&object));
    let driver = format!(
        "#include <stdint.h>\n#include <stdio.h>\ntypedef unsigned loop(uint64_t, uint64_t, uint64_t);\n{driver}"
    );
    (
        scratch.link_and_run(&[object, scratch.clang_object("driver", &driver, flags)]),
        converted.matches("endloop 0").count(),
    )
}

/// Each loop returns the count that the hardware was given, which must be the true one or, where that holds only
/// under a condition, one trip. `HEXWEAVE_EVERY_STEP=1` takes all 255 steps, and far longer.
#[test]
fn every_8_bit_start_and_bound_gets_its_count() {
    let every_step = std::env::var_os("HEXWEAVE_EVERY_STEP").is_some();
    let steps: Vec<i64> =
        if every_step { (-128..128).filter(|&step| step != 0).collect() } else { vec![1, -1, 3, -6, 64, -127] };
    let (mut functions, mut driver, mut calls) = (String::new(), String::new(), String::new());
    for predicate in 0..PREDICATES.len() {
        let counter = Counter { bits: 8, predicate, step: None, tests_before_bump: false, extends: false };
        writeln!(driver, "static int test{predicate}(int tested, int bound) {{ return {}; }}", counter.test_in_c())
            .unwrap();
        for &step in &steps {
            let name = format!("loop{predicate}_{}", step & 255);
            let leave = "%9:general = A2_tfrcrr lc0\n%8:predicate = C2_cmpgti %9, #-1";
            functions += &Counter { step: Some(step), ..counter }.function(&name, leave);
            writeln!(calls, "loop {name}; check({name}, test{predicate}, {step});").unwrap();
        }
    }
    write!(
        driver,
        r#"static unsigned exact, partial, wrong;
        static void check(loop *converted, int (*test)(int, int), int step) {{
          for (int bound = 0; bound < 256; bound++) {{
            unsigned trips[256] = {{0}};  // 0 where the loop never ends
            for (int last = 0; last < 256; last++)
              if (!test(last, bound))
                for (int start = last - step, count = 1;; start -= step) {{
                  trips[start & 255] = count++;
                  if (!test(start, bound)) break;
                }}
            for (int start = 0; start < 256; start++) {{
              unsigned given = converted(start + 0x1200, bound - 0x3400, 0);
              if (given && given == trips[start]) exact++;
              else if (given <= 1) partial++;
              else wrong++;
            }}
          }}
        }}
        int main() {{ {calls} printf("%u %u %u", wrong, exact, partial); return 0; }}"#
    )
    .unwrap();
    let (output, _) = convert_and_run(&functions, &driver, &["-O1"]);
    let counts: Vec<u32> = output.split(' ').map(|count| count.parse().unwrap()).collect();
    assert_eq!(counts[0], 0, "wrong, exact and partial counts: {output}");
    assert!(counts[1] > counts[2] / 2, "wrong, exact and partial counts: {output}");
}

/// Each loop counts its own trips, and gives up after 40.
#[test]
fn loops_make_the_right_trips_near_every_edge() {
    let mut random = fastrand::Rng::with_seed(4);
    let (mut functions, mut driver, mut calls, mut total) = (String::new(), String::new(), String::new(), 0);
    for (bits, predicate) in
        [8, 16, 32, 64].into_iter().flat_map(|bits| (0..PREDICATES.len()).map(move |each| (bits, each)))
    {
        let direction = if PREDICATES[predicate].0.starts_with('>') { -1 } else { 1 };
        for step in [Some(1), Some(4), Some(random.i64(3..100)), Some(random.i64(1..=i64::MAX >> (64 - bits))), None] {
            let step = step.map(|size| size * direction);
            let counter = Counter { bits, predicate, step, tests_before_bump: random.bool(), extends: random.bool() };
            total += 1;
            functions += &counter
                .function(&format!("loop{total}"), "%9:general = A2_addi %5, #1\n%8:predicate = C2_cmpeqi %9, #40");
            let (test, before) = (counter.test_in_c(), u8::from(counter.tests_before_bump));
            writeln!(driver, "static int test{total}(uint64_t tested, uint64_t bound) {{ return {test}; }}").unwrap();
            writeln!(
                calls,
                "loop loop{total}; check({total}, loop{total}, test{total}, {bits}, {}ll, {before});",
                step.unwrap_or(0)
            )
            .unwrap();
        }
    }
    write!(
        driver,
        r#"static uint64_t state = 1;
        static uint64_t any() {{ state ^= state << 13; state ^= state >> 7; return state ^= state << 17; }}
        static uint64_t near(unsigned range) {{ return (int)((unsigned)any() % (2 * range + 1) - range); }}
        static uint64_t edge(int bits) {{
          uint64_t half = 1ull << (bits - 1), edges[] = {{0, half, -half, half * 2, 1ull << 32, 1u << 31, any(), 0}};
          return edges[any() & 7] + near(any() & 1 ? 2 : 50);
        }}
        static void check(int name, loop *converted, int (*test)(uint64_t, uint64_t), int bits, uint64_t fixed, int before) {{
          for (int round = 0; round < 400; round++) {{
            uint64_t step = fixed ? fixed : any() & 1 ? near(9) : edge(bits) >> (any() & (bits - 1));
            uint64_t bound = edge(bits), start = any() & 3 ? bound - step * ((unsigned)any() % 45) + near(1) : edge(bits);
            unsigned trips = 1;
            for (uint64_t tested = before ? start : start + step; trips < 40 && test(tested, bound); tested += step) trips++;
            if (converted(start, bound, step) != trips) printf("loop%d(%llx, %llx, %llx) ", name, start, bound, step);
          }}
        }}
        int main() {{ {calls} printf("done"); return 0; }}"#
    )
    .unwrap();
    let (output, converted) = convert_and_run(&functions, &driver, &["-O0"]);
    assert_eq!(output, "done");
    // Only 64-bit counters whose step is variable or over 32 bits are refused.
    assert!(converted >= total - 2 * PREDICATES.len(), "{converted} of {total} loops were converted");
}

/// How many of the compiled loops that could be hardware loops are, and the reason for each of the others.
fn share(ir: &str) -> (usize, Vec<String>) {
    let scratch = Scratch::new();
    let report = run(hexweave().args(["loops", "--json"]).arg(scratch.write("input.ll", ir)));
    let (mut converted, mut refused) = (0, Vec::new());
    for source in
        serde_json::from_str::<Vec<Value>>(&report).unwrap().iter().filter(|each| each["trip_count"].is_string())
    {
        for copy in source["compiled"].as_array().unwrap().iter().filter(|copy| copy["height"].as_u64() <= Some(1)) {
            match copy["no_hardware_loop"]["reason"].as_str() {
                None => converted += usize::from(copy["hardware_loop"].is_string()),
                Some(reason) if reason.starts_with("it calls") && !reason.contains("helper") => {}
                Some(reason) => refused.push(format!("{} {}: {reason}", source["function"], source["header"])),
            }
        }
    }
    (converted, refused)
}

#[test]
fn nearly_every_countable_loop_of_real_code_becomes_a_hardware_loop() {
    let kernels = judge_sources("kernels").into_iter().map(|source| file_to_ir(&source, FRONT_END));
    let (converted, refused): (Vec<usize>, Vec<Vec<String>>) = kernels.chain(stb_as_ir()).map(|ir| share(&ir)).unzip();
    let (converted, refused): (usize, _) = (converted.iter().sum(), refused.concat());
    println!("{converted} hardware loops, and {} refusals:\n{}", refused.len(), refused.join("\n"));
    assert!(converted > 500 && converted * 100 >= (converted + refused.len()) * 97);
}
