// Erosion by a cross.
// call: erode_cross(ANY(uint8_t, w * h), ANY(uint8_t, w * h), w, h)
// large: w=256 h=10
// small: w=13 h=5
#include <stdint.h>

static inline uint8_t least(uint8_t a, uint8_t b) { return a < b ? a : b; }

void erode_cross(uint8_t *dst, const uint8_t *src, int w, int h) {
  for (int y = 1; y < h - 1; y++)
    for (int x = 1; x < w - 1; x++) {
      const uint8_t *p = src + y * w + x;
      dst[y * w + x] = least(least(least(p[-1], p[1]), least(p[-w], p[w])), p[0]);
    }
}
