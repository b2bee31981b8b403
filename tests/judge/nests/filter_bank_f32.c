// One window of samples through each filter of a bank.
// call: filter_bank_f32(ANY(float, frames * bands), ANY(float, 4 * frames + taps), ANY(float, bands * taps), frames, bands, taps)
// large: frames=16 bands=16 taps=40
// small: frames=3 bands=5 taps=9
#include <stdint.h>

void filter_bank_f32(float *restrict out, const float *restrict in, const float *restrict filters,
                     int frames, int bands, int taps) {
  for (int f = 0; f < frames; f++)
    for (int b = 0; b < bands; b++) {
      float acc = 0.0f;
      for (int t = 0; t < taps; t++)
        acc += filters[b * taps + t] * in[4 * f + t];
      out[f * bands + b] = acc;
    }
}
