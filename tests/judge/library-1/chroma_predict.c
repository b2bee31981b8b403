// Bilinear chroma prediction at an eighth-sample position.
// call: chroma_predict(ANY(uint8_t, h * w), ANY(uint8_t, (h + 1) * (w + 8)), w + 8, w, h, 3, 5)
// large: w=64 h=32
// small: w=8 h=4
#include <stdint.h>

void chroma_predict(uint8_t *dst, const uint8_t *src, int stride, int w, int h, int mx, int my) {
  int a = (8 - mx) * (8 - my), b = mx * (8 - my), c = (8 - mx) * my, d = mx * my;
  for (int y = 0; y < h; y++, dst += w, src += stride)
    for (int x = 0; x < w; x++)
      dst[x] = (uint8_t)((a * src[x] + b * src[x + 1] + c * src[x + stride] + d * src[x + stride + 1] + 32) >> 6);
}
