// Six-tap half-sample interpolation along rows.
// call: half_sample(ANY(uint8_t, h * w), (uint8_t *)ANY(uint8_t, h * (w + 8)) + 2, w, w + 8, w, h)
// large: w=128 h=16
// small: w=16 h=4
#include <stdint.h>

static inline uint8_t clip_pixel(int v) { return v & ~255 ? (uint8_t)(~v >> 31) : (uint8_t)v; }
void half_sample(uint8_t *dst, const uint8_t *src, int dst_stride, int src_stride, int w, int h) {
  for (int y = 0; y < h; y++, dst += dst_stride, src += src_stride)
    for (int x = 0; x < w; x++)
      dst[x] = clip_pixel((src[x - 2] + src[x + 3] - 5 * (src[x - 1] + src[x + 2]) + 20 * (src[x] + src[x + 1]) + 16) >> 5);
}
