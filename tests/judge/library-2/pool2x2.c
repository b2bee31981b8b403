// 2x2 maximum pooling of one plane.
// call: pool2x2(ANY(int8_t, w * h), ANY(int8_t, 4 * w * h), w, h)
// large: w=128 h=14
// small: w=13 h=3
#include <stdint.h>

static int8_t larger(int8_t a, int8_t b) { return a > b ? a : b; }
void pool2x2(int8_t *out, const int8_t *in, int w, int h) {
  for (int y = 0; y < h; y++, in += 2 * w)
    for (int x = 0; x < w; x++, in += 2)
      *out++ = larger(larger(in[0], in[1]), larger(in[2 * w], in[2 * w + 1]));
}
