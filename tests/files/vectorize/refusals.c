// RUN: hexweave loops %s

// check: floats: loop
// check: not vectorized: it computes with floats
void floats(float *restrict y, const float *x, int n) {
  for (int i = 0; i < n; i++) y[i] += x[i];
}

// check: gather: loop
// check: not vectorized: an address depends on data
void gather(short *restrict y, const short *x, const int *at, int n) {
  for (int i = 0; i < n; i++) y[i] = x[at[i]];
}

// check: forbidden: loop
// check: not vectorized: a pragma forbids it
void forbidden(short *restrict y, const short *x, int n) {
#pragma clang loop vectorize(disable)
  for (int i = 0; i < n; i++) y[i] += x[i];
}

// check: feedback: loop
// check: not vectorized
void feedback(short *y, int n) {
  for (int i = 2; i < n; i++) y[i] += y[i - 2] >> 1;
}
