// Mirrors each row of a picture.
// call: mirror_rows(ANY(uint8_t, w * h), ANY(uint8_t, w * h), w, h)
// large: w=256 h=12
// small: w=14 h=3
#include <stdint.h>

void mirror_rows(uint8_t *dst, const uint8_t *src, int w, int h) {
  for (int y = 0; y < h; y++)
    for (int x = 0; x < w; x++) dst[y * w + x] = src[y * w + w - 1 - x];
}
