// Doubles the sample rate with a two-phase filter.
// call: upsample2(ANY(int16_t, 2 * n), IN(int16_t, n + taps, -9000, 9000), IN(int16_t, 2 * taps, -4000, 4000), n, taps)
// large: n=240 taps=16
// small: n=13 taps=6
#include <stdint.h>

void upsample2(int16_t *out, const int16_t *in, const int16_t *phases, int n, int taps) {
  for (int i = 0; i < n; i++) {
    int32_t even = 16384, odd = 16384;
    for (int k = 0; k < taps; k++) {
      even += in[i + k] * phases[k];
      odd += in[i + k] * phases[taps + k];
    }
    out[2 * i] = (int16_t)(even >> 15);
    out[2 * i + 1] = (int16_t)(odd >> 15);
  }
}
