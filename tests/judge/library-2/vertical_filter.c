// Eight-tap vertical interpolation.
// call: vertical_filter(ANY(uint8_t, w * h), ANY(uint8_t, w * (h + 7)), IN(int8_t, 8, -20, 60), w, h)
// large: w=64 h=16
// small: w=12 h=3
#include <stdint.h>

void vertical_filter(uint8_t *dst, const uint8_t *src, const int8_t *taps, int w, int h) {
  for (int y = 0; y < h; y++)
    for (int x = 0; x < w; x++) {
      int sum = 64;
      for (int k = 0; k < 8; k++)
        sum += src[(y + k) * w + x] * taps[k];
      sum >>= 7;
      dst[y * w + x] = (uint8_t)(sum < 0 ? 0 : sum > 255 ? 255 : sum);
    }
}
