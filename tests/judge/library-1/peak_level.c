// Peak magnitude of a block.
// call: KEEP(peak_level(ANY(int16_t, n), n))
// large: n=2048
// small: n=45
#include <stdint.h>

int peak_level(const int16_t *x, int n) {
  int peak = 0;
  for (int i = 0; i < n; i++) {
    int level = x[i] < 0 ? -x[i] : x[i];
    if (level > peak) peak = level;
  }
  return peak > 32767 ? 32767 : peak;
}
