// Sum of two quantised tensors with different scales.
// call: add_quantized(ANY(uint8_t, n), ANY(uint8_t, n), ANY(uint8_t, n), n, 11000, 9000, -1200000, 14, 3, 250)
// large: n=2048
// small: n=35
#include <stdint.h>

void add_quantized(uint8_t *out, const uint8_t *a, const uint8_t *b, int n, int32_t a_scale, int32_t b_scale,
                   int32_t bias, int shift, int32_t low, int32_t high) {
  for (int i = 0; i < n; i++) {
    int32_t v = (bias + a[i] * a_scale + b[i] * b_scale) >> shift;
    v = v < low ? low : v;
    out[i] = (uint8_t)(v > high ? high : v);
  }
}
