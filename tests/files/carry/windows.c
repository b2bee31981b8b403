// RUN: hexweave opt %s --stop-after carry --remarks --verify-each

void window(float *restrict y, const float *x, int n) {
  for (int i = 0; i < n; i++) y[i] = x[i] > x[i + 2] ? x[i + 1] : x[i + 5];
}

void gaps(float *restrict y, float *restrict z, float *restrict w, const float *x, int n) {
  for (int i = 0; i < n; i++) y[i] = -x[i], z[i] = -x[i + 2], w[i] = -x[i + 5];
}
// Those that only later trips read are loaded under a condition.
// check: @gaps
// check: load.if

void feedback(float *y, int n) {
  for (int i = 2; i < n; i++) y[i] += y[i - 2];
}

void overwritten(float *y, const int *at, int n) {
  for (int i = 0; i < n; i++) y[at[i]] = y[i] + y[i + 2] + y[i + 4] + y[i + 6];
}
// check: gaps: applied: 2 of its loads take a value from an earlier trip
// check: feedback: applied: 1 of its loads
// not: overwritten: applied: $(=\d) of its loads
