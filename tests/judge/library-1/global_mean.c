// Mean of each channel over all pixels, channels last.
// call: global_mean(ANY(uint8_t, channels), ANY(uint8_t, pixels * channels), pixels, channels, 1337)
// large: pixels=49 channels=128
// small: pixels=9 channels=13
#include <stdint.h>

void global_mean(uint8_t *out, const uint8_t *in, int pixels, int channels, int reciprocal) {
  for (int c = 0; c < channels; c++) {
    int32_t sum = 0;
    for (int p = 0; p < pixels; p++)
      sum += in[p * channels + c];
    out[c] = (uint8_t)((sum * reciprocal + 32768) >> 16);
  }
}
