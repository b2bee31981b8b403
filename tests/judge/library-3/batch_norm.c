// Scale, bias and clamp for each channel.
// call: batch_norm(ANY(int8_t, pixels * channels), ANY(int8_t, pixels * channels), IN(int16_t, channels, 0, 900), IN(int16_t, channels, -3000, 3000), pixels, channels)
// large: pixels=16 channels=128
// small: pixels=3 channels=12
#include <stdint.h>

void batch_norm(int8_t *out, const int8_t *in, const int16_t *scale, const int16_t *bias, int pixels, int channels) {
  for (int p = 0; p < pixels; p++)
    for (int c = 0; c < channels; c++) {
      int32_t v = (in[p * channels + c] * scale[c] + bias[c]) >> 8;
      out[p * channels + c] = (int8_t)(v < 0 ? 0 : v > 127 ? 127 : v);
    }
}
