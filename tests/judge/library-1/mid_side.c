// Interleaved stereo to mid and side channels.
// call: mid_side(ANY(int16_t, n), ANY(int16_t, n), ANY(int16_t, 2 * n), n)
// large: n=1024
// small: n=29
#include <stdint.h>

void mid_side(int16_t *mid, int16_t *side, const int16_t *stereo, int n) {
  for (int i = 0; i < n; i++) {
    int left = stereo[2 * i], right = stereo[2 * i + 1];
    mid[i] = (int16_t)((left + right) >> 1);
    side[i] = (int16_t)((left - right) >> 1);
  }
}
