// Median of three rows.
// call: median_rows(ANY(uint8_t, n), ANY(uint8_t, n), ANY(uint8_t, n), ANY(uint8_t, n), n)
// large: n=1920
// small: n=39
#include <stdint.h>

void median_rows(uint8_t *out, const uint8_t *a, const uint8_t *b, const uint8_t *c, int n) {
  for (int i = 0; i < n; i++) {
    int low = a[i], high = b[i];
    if (low > high) low = b[i], high = a[i];
    out[i] = (uint8_t)(c[i] < low ? low : c[i] > high ? high : c[i]);
  }
}
