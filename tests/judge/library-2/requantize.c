// Scales 32-bit sums to bytes with one multiplier and shift for each channel.
// call: requantize(ANY(int8_t, n), IN(int32_t, n, -999999, 999999), IN(int32_t, n, 1 << 30, INT32_MAX), IN(int32_t, n, 8, 14), -5, n)
// large: n=1024
// small: n=26
#include <stdint.h>

void requantize(int8_t *out, const int32_t *sums, const int32_t *multiplier, const int32_t *shift, int zero, int n) {
  for (int i = 0; i < n; i++) {
    int32_t v = ((int32_t)(((int64_t)sums[i] * multiplier[i]) >> 32) >> shift[i]) + zero;
    out[i] = (int8_t)(v < -128 ? -128 : v > 127 ? 127 : v);
  }
}
