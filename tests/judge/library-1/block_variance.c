// Variance of the difference of two blocks.
// call: KEEP(block_variance(ANY(uint8_t, h * w), w, ANY(uint8_t, h * w), w, w, h, ANY(uint32_t, 1)))
// large: w=64 h=64
// small: w=12 h=4
#include <stdint.h>

int block_variance(const uint8_t *a, int a_stride, const uint8_t *b, int b_stride, int w, int h, uint32_t *squares) {
  int sum = 0;
  uint32_t total = 0;
  for (int y = 0; y < h; y++, a += a_stride, b += b_stride)
    for (int x = 0; x < w; x++) {
      int d = a[x] - b[x];
      sum += d;
      total += (uint32_t)(d * d);
    }
  *squares = total;
  return sum;
}
