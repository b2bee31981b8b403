// One-pole removal of the mean.
// call: remove_dc(ANY(int16_t, n), n, 32000)
// large: n=1024
// small: n=30
#include <stdint.h>

void remove_dc(int16_t *x, int n, int pole) {
  int32_t previous = 0, y = 0;
  for (int i = 0; i < n; i++) {
    y = x[i] - previous + (int32_t)(((int64_t)y * pole) >> 15);
    previous = x[i];
    x[i] = (int16_t)(y > 32767 ? 32767 : y < -32768 ? -32768 : y);
  }
}
