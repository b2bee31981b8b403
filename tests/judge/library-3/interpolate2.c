// Polyphase interpolation by two.
// call: interpolate2(ANY(int16_t, 2 * n), ANY(int16_t, n + taps), IN(int16_t, 2 * taps, -2000, 2000), n, taps)
// large: n=256 taps=12
// small: n=13 taps=5
#include <stdint.h>

void interpolate2(int16_t *out, const int16_t *in, const int16_t *h, int n, int taps) {
  for (int i = 0; i < n; i++) {
    int32_t even = 1 << 13, odd = 1 << 13;
    for (int k = 0; k < taps; k++) {
      even += in[i + k] * h[2 * k];
      odd += in[i + k] * h[2 * k + 1];
    }
    out[2 * i] = (int16_t)(even >> 14);
    out[2 * i + 1] = (int16_t)(odd >> 14);
  }
}
