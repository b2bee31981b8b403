// RUN: hexweave opt %s --stop-after plan-nests --unroll-and-jam-count 3 --remarks --verify-each
// The suite also runs these functions, before and after the passes.

#define NEST(name) __attribute__((noinline)) unsigned name(unsigned *a, unsigned *b, unsigned *c, int n, int m)

NEST(guarded) {
  for (int i = 0; i < n; i++) {
    unsigned sum = b[i];
    for (int k = 0; k < m; k++) sum += b[i + k] * c[k];
    a[i] = sum;
  }
  return 0;
}
// check: guarded: applied: it was unrolled 3 times and jammed

NEST(two_inner_loops) {
  for (int i = 0; i < n; i++) {
    unsigned sum = 0;
    for (int k = 0; k < m; k++) sum ^= b[16 * i + k];
    for (int k = 0; k < m; k++) a[m * i + k] = sum + c[k];
  }
  return 0;
}
// check: two_inner_loops: applied: it was unrolled 3 times and jammed

NEST(walking_pointers) {
  unsigned *in = b;
  for (unsigned *out = a; out != a + n; out++, in += 2) {
    unsigned sum = 1;
    for (unsigned *x = in; x != in + m; x++) sum = sum * 3 + *x;
    *out = sum;
  }
  return in - b;
}
// check: walking_pointers: applied: it was unrolled 3 times and jammed

NEST(shrinking) {
  for (int i = 0; i < n; i++) {
    unsigned sum = 0;
    for (int k = i; k < m; k++) sum = sum * 5 + b[k] * b[k - i];
    a[i] = sum;
  }
  return 0;
}
// check: shrinking: applied: it was unrolled 3 times and jammed

NEST(growing) {
  for (int i = 0; i < n; i++)
    for (int k = 0; k < i; k++) a[i] = a[i] * 3 + b[k] * c[i];
  return 0;
}
// check: growing: applied: it was unrolled 3 times and jammed

NEST(best_row) {
  unsigned best = 0, where = 0;
  for (int i = 0; i < n; i++) {
    unsigned sum = 0;
    for (int k = 0; k < m; k++) sum += b[16 * i + k];
    if (sum > best) best = sum, where = i;
  }
  return best + where;
}
// check: best_row: applied: it was unrolled 3 times and jammed

NEST(total) {
  unsigned sum = 7;
  for (int i = 0; i < n; i++)
    for (int k = 0; k < m; k++) sum += b[16 * i + k] * c[k];
  return sum;
}
// check: total: applied: it was unrolled 3 times and jammed

NEST(hash) {
  unsigned sum = 7;
  for (int i = 0; i < n; i++)
    for (int k = 0; k < m; k++) sum = sum * 31 + b[16 * i + k];
  return sum;
}
// check: hash: missed: the request to unroll and jam it cannot be honoured: a value that it carries

NEST(wavefront) {
  for (int i = 1; i < n; i++)
    for (int k = 0; k < m; k++) a[16 * i + k] += a[16 * (i - 1) + k + 1];
  return 0;
}
// check: wavefront: missed: the request to unroll and jam it cannot be honoured: a store through

NEST(ragged) {
  for (int i = 0; i < n; i++) {
    unsigned sum = 0, k = 0;
    do sum = sum * 3 + b[k];
    while (++k <= i * i);
    a[i] = sum;
  }
  return 0;
}
// check: ragged: missed: the request to unroll and jam it cannot be honoured: the trip count

NEST(window) {
  for (int i = 0; i < n * m; i++) a[i + 2] = b[i] + b[i + 1] + b[i + 3] + b[i + 6] + a[i];
  return 0;
}

// The rows of `a` and `b` may be apart while one row is the next of the other.
NEST(short_rows) {
  for (int i = 0; i < n; i++)
    for (int k = 0; k < 2; k++) b[2 * i + k] = a[2 * i + k] * 3 + 1;
  return 0;
}

NEST(columns) {
  for (int x = 0; x < n; x++)
    for (int y = 1; y < m; y++) a[16 * y + x] += b[a[16 * (y - 1) + x] % 16];
  return 0;
}

NEST(product) {
  for (int i = 0; i < n; i++)
    for (int j = 0; j < m; j++)
      for (int k = 0; k < n; k++) a[m * i + j] += b[n * i + k] * c[m * k + j];
  return 0;
}

NEST(float_rows) {
  float *x = (float *)a, *y = (float *)b;
  for (int i = 0; i < n; i++)
    for (int j = 0; j < m; j++) x[m * i + j] = -y[m * i + j];
  return 0;
}
