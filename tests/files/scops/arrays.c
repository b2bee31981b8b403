// RUN: hexweave scops %s --clang-flag=-fno-discard-value-names
short grid[20][30];

void declared(void) {
  for (int i = 1; i < 20; i++)
    for (int j = 0; j < 29; j++) grid[i][j] += grid[i - 1][j + 1];
}
// check: array grid[*, 30] of 2-byte elements
// check: grid[i0, i1 + 1]
// check: flow dependence on grid, direction (<, >), distance (1, -1)

void linearised(float *a, int n, int m, int w) {
  for (int i = 0; i < n; i++)
    for (int j = 0; j < m; j++) a[i * w + j] *= 3;
}
// check: array a[*, w] of 4-byte elements
// check: a[i0, i1]
// check: assume in_range of a, which fails for [n, m, w] -> { : n >= 1 and m >= 1 and w < m }

void block_operations(int *restrict to, const int *restrict from, int n) {
  for (int i = 0; i < n; i++) {
    __builtin_memcpy(to + 50 * i, from + i, 80);
    __builtin_memset(to + 50 * i + 30, 1, 40);
  }
}
// check: read       [n] -> { S0[i0] -> from[o0] : i0 >= 0 and i0 < n and o0 >= i0 and o0 <= i0 + 19 }
// nextln: must_write
// sameln: o0 >= 200*i0 and o0 <= 200*i0 + 79 }
// nextln: o0 >= 200*i0 + 120 and o0 <= 200*i0 + 159 }

int total(const int *x, int n) {
  int sum = 0;
  for (int i = 0; i < n; i++)
    for (int j = 0; j <= i; j++) sum += x[j];
  return sum;
}
// check: S0[i0, i1] : i0 < n and i1 >= 0 and i1 <= i0 }
// check: reduction sum.
// sameln: by add
// sameln: in any order
