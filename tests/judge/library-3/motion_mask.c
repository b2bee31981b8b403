// Mask of the pixels that moved, and their number.
// call: KEEP(motion_mask(ANY(uint8_t, n), ANY(uint8_t, n), ANY(uint8_t, n), n, 20))
// large: n=2048
// small: n=45
#include <stdint.h>

int motion_mask(uint8_t *mask, const uint8_t *now, const uint8_t *before, int n, uint8_t threshold) {
  int moved = 0;
  for (int i = 0; i < n; i++) {
    int d = now[i] > before[i] ? now[i] - before[i] : before[i] - now[i];
    mask[i] = d > threshold ? 255 : 0;
    moved += d > threshold;
  }
  return moved;
}
