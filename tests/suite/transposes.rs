//! Tiled transposes copy what the plain nest does, at every size, pitch, alignment and overlap.

use hexweave_tests::{FRONT_END, HVX, Scratch, assert_same_as_clang, c_to_ir, hexweave, run};

const SOURCE: &str = r#"
#include <stdio.h>
#define KERNEL(name, type, outer, outers, inner, inners)                                            \
    __attribute__((noinline)) void name(void *to, void *from, int rows, int columns, int down, int across) { \
        for (int outer = 0; outer < outers; outer++)                                                \
            for (int inner = 0; inner < inners; inner++) ((type *)to)[c * across + r] = ((type *)from)[r * down + c]; \
    }
KERNEL(bytes, char, r, rows, c, columns)
KERNEL(halves, short, c, columns, r, rows)
KERNEL(floats, float, r, rows, c, columns)

static unsigned memory[40000];

int main(void) {
    void (*kernels[])(void *, void *, int, int, int, int) = {bytes, halves, floats};
    for (int kind = 0; kind < 3; kind++) {
        int n = 128 >> kind, size = 1 << kind;
        // Rows, columns, the two pitches, and where the copy starts.
        int cases[][5] = {{n, n, n, n, 80000}, {n - 1, n + 3, n + 3, n, 80000}, {n + 1, 2 * n + 5, 2 * n + 7, n + 2, 80004},
                          {2 * n, n + 9, n + 9, 2 * n + 1, 80012}, {n, n, n, n - 1, 80000}, {n, n, 0, n, 80000},
                          {n, n, n, n, 8}, {n, n, n, n, 4 + n * n * size}, {n, n, n, n, n * n * size}, {0, n, n, n, 80000}};
        for (int i = 0; i < 10; i++) {
            unsigned hash = 0;
            for (int at = 0; at < 40000; at++) memory[at] = at * 2654435761u;
            kernels[kind]((char *)memory + cases[i][4], memory + 1, cases[i][0], cases[i][1], cases[i][2], cases[i][3]);
            for (int at = 0; at < 40000; at++) hash = hash * 16777619 ^ memory[at];
            printf("%d %d %x\n", kind, i, hash);
        }
    }
    return 0;
}
"#;

#[test]
fn tiles_copy_what_the_nest_does() {
    let (flags, scratch) = ([FRONT_END, HVX].concat(), Scratch::new());
    let assembly = run(hexweave().arg("compile").arg(scratch.write("all.ll", c_to_ir(SOURCE, &flags))));
    let tiled = assembly.split("\t.size ").filter(|function| function.contains("= vshuff(")).count();
    assert!(tiled >= 3, "{assembly}");
    assert_same_as_clang(SOURCE, &flags, &[]);
}
