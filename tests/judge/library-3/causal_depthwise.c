// A causal depthwise convolution along time, channels last.
// call: causal_depthwise(ANY(int16_t, steps * channels), ANY(int8_t, (steps + taps) * channels), ANY(int8_t, taps * channels), steps, taps, channels)
// large: steps=8 taps=5 channels=128
// small: steps=2 taps=3 channels=9
#include <stdint.h>

void causal_depthwise(int16_t *out, const int8_t *in, const int8_t *w, int steps, int taps, int channels) {
  for (int t = 0; t < steps; t++)
    for (int c = 0; c < channels; c++) {
      int32_t acc = 0;
      for (int k = 0; k < taps; k++) acc += in[(t + k) * channels + c] * w[k * channels + c];
      out[t * channels + c] = (int16_t)(acc >> 4);
    }
}
