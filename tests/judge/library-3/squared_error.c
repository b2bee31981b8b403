// Squared error between two pictures.
// call: KEEP(squared_error(ANY(uint8_t, w * h), ANY(uint8_t, w * h), w, w, h))
// large: w=256 h=16
// small: w=12 h=5
#include <stdint.h>

uint32_t squared_error(const uint8_t *a, const uint8_t *b, int stride, int w, int h) {
  uint32_t sum = 0;
  for (int y = 0; y < h; y++, a += stride, b += stride)
    for (int x = 0; x < w; x++) sum += (a[x] - b[x]) * (a[x] - b[x]);
  return sum;
}
