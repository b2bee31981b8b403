// RUN: hexweave compile %s
// check: mix:
// check: vaddh($(=.*)):sat
// check: dot:
// check: vrmpyh(
// check: distance:
// check: vrsadub(

// RUN: hexweave compile %s -mattr=+hvxv67,+hvx-length128b
// check: mix:
// check: .h = vadd($(=.*)):sat
// check: dot:
// check: .w += vmpy(

#include <stdint.h>

void mix(int16_t *out, const int16_t *a, const int16_t *b, int n) {
  for (int i = 0; i < n; i++) {
    int v = a[i] + b[i];
    out[i] = v < -32768 ? -32768 : v > 32767 ? 32767 : v;
  }
}

int dot(const int16_t *a, const int8_t *b, int n) {
  int sum = 0;
  for (int i = 0; i < n; i++) sum += a[i] * b[i];
  return sum;
}

int distance(const uint8_t *a, const uint8_t *b, int n) {
  int sum = 0;
  for (int i = 0; i < n; i++) sum += __builtin_abs(a[i] - b[i]);
  return sum;
}
