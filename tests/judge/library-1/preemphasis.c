// First-order pre-emphasis in place, with the last sample kept between calls.
// call: preemphasis(ANY(int16_t, n), 22282, n, ANY(int16_t, 1))
// large: n=1280
// small: n=40
#include <stdint.h>

void preemphasis(int16_t *x, int16_t mu, int n, int16_t *memory) {
  int16_t previous = *memory;
  for (int i = 0; i < n; i++) {
    int16_t now = x[i];
    x[i] = (int16_t)(now - ((mu * previous + 0x4000) >> 15));
    previous = now;
  }
  *memory = previous;
}
