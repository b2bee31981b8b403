// Four-tap horizontal interpolation of a picture.
// call: subpel_rows(ANY(uint8_t, w * h), ANY(uint8_t, (w + 3) * h), IN(int8_t, 4, -10, 58), w, h)
// large: w=128 h=16
// small: w=9 h=4
#include <stdint.h>

void subpel_rows(uint8_t *dst, const uint8_t *src, const int8_t *f, int w, int h) {
  for (int y = 0; y < h; y++, dst += w, src += w + 3)
    for (int x = 0; x < w; x++) {
      int v = (f[0] * src[x] + f[1] * src[x + 1] + f[2] * src[x + 2] + f[3] * src[x + 3] + 32) >> 6;
      dst[x] = (uint8_t)(v < 0 ? 0 : v > 255 ? 255 : v);
    }
}
