// Weighted sum of two excitation vectors, rounded.
// call: mix_excitation(ANY(int16_t, n), IN(int16_t, n, -16000, 16000), IN(int16_t, n, -16000, 16000), 12000, 9000, n)
// large: n=640
// small: n=40
#include <stdint.h>

void mix_excitation(int16_t *out, const int16_t *adaptive, const int16_t *fixed, int16_t pitch_gain, int16_t code_gain, int n) {
  for (int i = 0; i < n; i++) {
    int32_t v = (adaptive[i] * pitch_gain + fixed[i] * code_gain + 8192) >> 14;
    if (v > 32767) v = 32767;
    if (v < -32768) v = -32768;
    out[i] = (int16_t)v;
  }
}
