// Stereo to mono.
// call: downmix(ANY(int16_t, n), ANY(int16_t, 2 * n), n)
// large: n=1024
// small: n=27
#include <stdint.h>

void downmix(int16_t *mono, const int16_t *stereo, int n) {
  while (n--) {
    *mono++ = (int16_t)((stereo[0] + stereo[1]) >> 1);
    stereo += 2;
  }
}
