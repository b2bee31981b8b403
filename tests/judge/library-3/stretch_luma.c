// Luma of a packed 4:2:2 picture, stretched to full range.
// call: stretch_luma(ANY(uint8_t, n), ANY(uint8_t, 2 * n), n)
// large: n=2048
// small: n=38
#include <stdint.h>

void stretch_luma(uint8_t *luma, const uint8_t *yuyv, int n) {
  for (int i = 0; i < n; i++) {
    int v = ((yuyv[2 * i] - 16) * 149 + 64) >> 7;
    if (v < 0) v = 0;
    if (v > 255) v = 255;
    luma[i] = (uint8_t)v;
  }
}
