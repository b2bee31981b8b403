// RUN: hexweave opt %s --stop-after plan-nests --remarks --verify-each

int local_array(const int *in, int n) {
  int sums[4] = {n, n + 1, n + 2, n + 3};
  for (int i = 0; i < n; i++)
    for (int k = 0; k < 4; k++) sums[k] = sums[k] / 3 + in[i + k];
  return sums[0] ^ sums[1] ^ sums[2] ^ sums[3];
}
// check: @local_array
// not: alloca
// check: ret i32

void product(float *restrict c, const float *a, const float *b, int n) {
  for (int i = 0; i < n; i++)
    for (int j = 0; j < n; j++) {
      float sum = 0;
      for (int k = 0; k < n; k++) sum += a[i * n + k] * b[k * n + j];
      c[i * n + j] = sum;
    }
}

void forbidden(float *restrict y, const float *x, int n) {
#pragma nounroll_and_jam
  for (int i = 0; i < n; i++) {
    float sum = 0;
    for (int k = 0; k < n; k++) sum += x[i + k];
    y[i] = sum;
  }
}

void asked(float *restrict y, const float *x, int n) {
#pragma unroll_and_jam(5)
  for (int i = 0; i < n; i++) {
    float sum = 0;
    for (int k = 0; k < n; k++) sum += x[i + k];
    y[i] = sum;
  }
}

void outside(int);
void calls(int n) {
#pragma unroll_and_jam(2)
  for (int i = 0; i < n; i++)
    for (int k = 0; k < n; k++) outside(i + k);
}

void busy(float *restrict y, const float *x, int n) {
  for (int i = 0; i < n; i++)
    for (int k = 0; k < 1000; k++) y[i * n + k] = (x[i * n + k] * x[i * n + k] + 1.0f) * x[i * n + k] * 3.0f * x[i * n + k];
}
// check: local_array: applied: its 4 trips were unrolled fully
// check: product: applied: it was unrolled $(=\d) times and jammed, for an estimated
// not: forbidden:
// check: asked: applied: it was unrolled 5 times and jammed
// check: calls: missed: the request to unroll and jam it cannot be honoured: it has a call
// check: busy: missed: no unroll-and-jam would pay
