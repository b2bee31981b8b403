// Gain with a run-time shift, saturated.
// call: scale_q15(ANY(int16_t, n), ANY(int16_t, n), 23170, 1, n)
// large: n=1920
// small: n=37
#include <stdint.h>

void scale_q15(const int16_t *in, int16_t *out, int16_t scale, int8_t shift, uint32_t n) {
  int8_t down = 15 - shift;
  while (n--) {
    int32_t v = (*in++ * scale) >> down;
    *out++ = (int16_t)(v > 32767 ? 32767 : v < -32768 ? -32768 : v);
  }
}
