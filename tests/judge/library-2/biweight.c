// Weighted mean of two predictions.
// call: biweight(ANY(uint8_t, w * h), ANY(uint8_t, w * h), w, w, h, 21, 43, 5)
// large: w=64 h=32
// small: w=16 h=3
#include <stdint.h>

void biweight(uint8_t *dst, const uint8_t *src, int stride, int w, int h, int first, int second, int log2_scale) {
  for (int y = 0; y < h; y++, dst += stride, src += stride)
    for (int x = 0; x < w; x++) {
      int v = (dst[x] * first + src[x] * second + (1 << log2_scale)) >> (log2_scale + 1);
      dst[x] = (uint8_t)(v < 0 ? 0 : v > 255 ? 255 : v);
    }
}
