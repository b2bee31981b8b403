// Backward filtering of a target by an impulse response, as in CELP searches.
// call: correlate_target(ANY(int32_t, n), IN(int16_t, n, -3000, 3000), IN(int16_t, n, -3000, 3000), n)
// large: n=80
// small: n=11
#include <stdint.h>

void correlate_target(int32_t *out, const int16_t *x, const int16_t *h, int n) {
  for (int i = 0; i < n; i++) {
    int32_t sum = 0;
    for (int j = i; j < n; j++) sum += x[j] * h[j - i];
    out[i] = sum;
  }
}
