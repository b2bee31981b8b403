//! Pipelined loops, run at every short trip count and inspected on the judge's kernels.

use hexweave_tests::{
    FRONT_END, HVX, Scratch, assert_same_as_clang, c_to_ir, file_to_ir, hexweave, judge_sources, run,
};
use std::fmt::Write;

/// Each runs for `i` from 0 to `n`, and may use the scalars `s`, `t`, `u` and `wide`.
const BODIES: [&str; 14] = [
    "s += a[i] * b[i];",
    "out[i] = a[i] * b[i] * a[i] * b[i] * a[i] * 12345;",
    "out[i] = a[i] + 3 * t + 5 * u; u = t; t = a[i];",
    "unsigned old = t; t = u; u = old + a[i]; s ^= old;",
    "out[i + 2] = out[i] * 3 + a[i];",
    "out[i] = out[i + 1] * a[i];",
    "out[a[i] & 15] += b[i];",
    "if (a[i] > b[i]) out[i] = a[i] * t;",
    "wide += (unsigned long long)a[i] * b[i]; s = wide >> 35;",
    "wide = wide << 32 | (a[i] * b[i]); out[i] = wide >> 17;",
    "t = b[a[b[a[i] & 31] & 31] & 31]; out[i] = t * t;",
    "out[2 * i] = a[i] * b[i] - a[i + 1]; out[2 * i + 1] = a[i] * a[i + 1] + b[i];",
    "if (a[i] * 3 + b[i] == a[9] * 3 + b[9]) { s = i; break; } out[i] = t += a[i];",
    "t = a[i] >> 3; if (t > 0x1d000000) break; u += t;",
];

fn program() -> String {
    let (mut source, mut calls) = ("#include <stdio.h>\n".to_owned(), String::new());
    // A count that is constant spares the guards, so it takes other paths.
    for (index, (body, count)) in BODIES.iter().flat_map(|body| ["n", "11"].map(|count| (body, count))).enumerate() {
        writeln!(
            source,
            "__attribute__((noinline)) unsigned loop{index}(unsigned *restrict out, const unsigned *a, const unsigned *b, int n) {{
               unsigned s = n, t = 7, u = 9; unsigned long long wide = n;
               for (int i = 0; i < {count}; i++) {{ {body} }}
               return s + t * 3 + u * 5 + wide + (wide >> 32);
             }}"
        )
        .unwrap();
        write!(calls, "check(loop{index});").unwrap();
    }
    source
        + "unsigned a[64], b[64], out[96];
           __attribute__((noinline, optnone)) void check(unsigned (*loop)(unsigned *, const unsigned *, const unsigned *, int)) {
             for (int n = 0; n <= 40; n++) {
               for (int i = 0; i < 96; i++) out[i] = i, a[i & 63] = (i + n) * 2654435761u, b[i & 63] = a[i & 63] * a[i & 63];
               unsigned sum = loop(out, a, b, n);
               for (int i = 0; i < 96; i++) sum = sum * 31 + out[i];
               printf(\"%x \", sum);
             }
             printf(\"\\n\");
           }"
        + &format!("int main() {{ {calls} return 0; }}")
}

#[test]
fn every_trip_count_gives_the_right_result() {
    let (source, scratch) = (program(), Scratch::new());
    let assembly =
        run(hexweave().args(["compile", "--verify-each"]).arg(scratch.write("loops.ll", c_to_ir(&source, FRONT_END))));
    for shape in ["stages 1,", "stages 2,", "stages 3,", "unroll 2,"] {
        assert!(assembly.contains(shape), "no loop has {shape}");
    }
    assert_same_as_clang(&source, FRONT_END, &[]);
    assert_same_as_clang(&source, &[FRONT_END, HVX].concat(), &[]);
}

/// Also checks that the machine IR of real code, with its regions, comes back from its text unchanged.
#[test]
fn no_pipelined_loop_of_the_kernels_holds_a_spill() {
    let (scratch, mut kernels) = (Scratch::new(), 0);
    for (index, source) in judge_sources("kernels").iter().enumerate() {
        let input = scratch.write("kernel.ll", file_to_ir(source, FRONT_END));
        let stop_after = |pass| run(hexweave().args(["compile", "--stop-after", pass]).arg(&input));
        let packets = stop_after("schedule");
        for block in
            packets.split("\nblock").filter(|block| block.lines().next().is_some_and(|line| line.contains("frozen")))
        {
            assert!(!block.contains("!spill") && !block.contains("r29"), "{}:\n{block}", source.display());
            kernels += 1;
        }
        let earlier = (index % 3 == 0).then(|| stop_after(["select", "pipeline", "allocate"][index / 3 % 3]));
        for text in earlier.into_iter().chain([packets]) {
            let again = run(hexweave().arg("opt").arg(scratch.write("kernel.mir", &text)));
            pretty_assertions::assert_eq!(text, again);
        }
    }
    assert!(kernels >= 60, "only {kernels} loops were pipelined");
}
