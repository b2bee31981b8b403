//! Versioned nests give the unoptimised program's results on both sides of their checks.

use hexweave_tests::{FRONT_END, assert_same_as_clang};

const PROGRAM: &str = r#"
#include <stdio.h>
#define KERNEL __attribute__((noinline)) void
struct inside { int rows, length, cells[60], bias; };
struct view { int rows, length, *cells; };
union { int words[160]; struct inside inside; struct view view; } memory;

KERNEL own_fields(struct inside *t) {
  for (int i = 0; i < t->rows; i++)
    for (int j = 0; j < t->length; j++) t->cells[i * t->length + j] += t->bias;
}
KERNEL through_pointer(struct view *t) {
  for (int i = 0; i < t->rows; i++)
    for (int j = 0; j < t->length; j++) t->cells[i * t->length + j] /= 2;
}
/* The bound's product with the stride overflows, and the loop cuts it short. */
KERNEL huge_bound(int *v, const int *count) {
  for (int i = 0; i < *count; i++) v[i] = i;
}
/* The flag guards a null pointer until the loop's own store clears it. */
KERNEL cleared_flag(int *v, const int *flag, const int *step, int n) {
  for (int i = 0; i < n; i++) {
    v[i] = 0;
    if (*flag) v[i + 40] += *step;
  }
}
KERNEL row_sums(int *sums, const int *x, int rows, int n, int stride) {
  for (int i = 0; i < rows; i++)
    for (int j = 0; j < n; j++) sums[i] += x[i * stride + j] & 255;
}
KERNEL divide(int *out, const int *in, int n) {
  for (int i = 0; i < n; i++) out[i] = (int)(in[i] * 0.75f) + 5;
}
KERNEL look_up(int *out, const int *in, const int *table, int n) {
  for (int i = 0; i < n; i++) out[i] = table[in[i] & 15] * 3 % 64;
}
KERNEL relax(int *d, int n) {
  for (int via = 0; via < n; via++)
    for (int from = 0; from < n; from++)
      for (int to = 0; to < n; to++) {
        int detour = (d[from * n + via] + d[via * n + to]) / 2 + 9;
        if (detour < d[from * n + to]) d[from * n + to] = detour;
      }
}

static void show(void) {
  unsigned hash = 0;
  for (int i = 0; i < 160; i++) hash = hash * 31 + (memory.words[i] > 9999 ? 0 : memory.words[i]), memory.words[i] = i * 37 % 61;
  printf("%x\n", hash);
}

int main(void) {
  int *words = memory.words;
  for (int size = 0; size < 6; size++) {
    show(), memory.inside.rows = size, memory.inside.length = 12, own_fields(&memory.inside);
    show(), memory.view = (struct view){size, 7, words + 3}, through_pointer(&memory.view);
    show(), memory.view = (struct view){size, 0, 0}, through_pointer(&memory.view);
    show(), memory.view = (struct view){1, size / 2, words}, through_pointer(&memory.view);
    show(), words[size + 20] = 0x40000001 + size, huge_bound(words, words + size + 20);
    show(), words[0] = 1, cleared_flag(words, words, 0, 8 * size);
    show(), cleared_flag(words, words + 100, words + 50, 8 * size);
    for (int shift = -3; shift < 30; shift += 1 + (shift > 3) * 6) {
      show(), row_sums(words + 60 + shift, words + 60, size, 5, 3 * size - 7);
      show(), look_up(words + 60 + shift, words, words + 70, 5 * size);
      show(), divide(words + 60 + shift, words + 60, 5 * size);
    }
    show(), relax(words, 2 * size + 2);
  }
  show();
  return 0;
}
"#;

#[test]
fn results_hold_whether_or_not_the_check_passes() {
    assert_same_as_clang(PROGRAM, FRONT_END, &["--verify-each"]);
}
