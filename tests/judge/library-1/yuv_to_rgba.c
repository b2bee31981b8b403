// One row of 4:4:4 YUV to four-byte pixels.
// call: yuv_to_rgba(ANY(uint8_t, 4 * n), ANY(uint8_t, n), ANY(uint8_t, n), ANY(uint8_t, n), n)
// large: n=1280
// small: n=27
#include <stdint.h>

static uint8_t limit(int v) { return (uint8_t)(v < 0 ? 0 : v > 255 ? 255 : v); }
void yuv_to_rgba(uint8_t *rgba, const uint8_t *y, const uint8_t *u, const uint8_t *v, int n) {
  for (int i = 0; i < n; i++, rgba += 4) {
    int luma = 64 * y[i] + 32, cb = u[i] - 128, cr = v[i] - 128;
    rgba[0] = limit((luma + 90 * cr) >> 6);
    rgba[1] = limit((luma - 22 * cb - 46 * cr) >> 6);
    rgba[2] = limit((luma + 113 * cb) >> 6);
    rgba[3] = 255;
  }
}
