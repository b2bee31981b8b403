// RUN: hexweave opt %s --stop-after unroll --remarks --verify-each --clang-flag=-fassociative-math --clang-flag=-fno-signed-zeros --clang-flag=-fno-trapping-math

float sum(const float *x, int n) {
  float total = 0;
  for (int i = 0; i < n; i++) total += x[i];
  return total;
}
// check: @sum
// check: phi float
// check: phi float [ -0.0

void add(float *restrict y, const float *x, int n) {
  for (int i = 0; i < n; i++) y[i] += x[i];
}
// check: @add
// check: load <2 x i32>
// check: store <2 x i32>
// check: add: applied: it was unrolled $(=\d) times with wide accesses
