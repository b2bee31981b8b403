// Energy of a frame, each square scaled down first.
// call: KEEP(frame_energy(ANY(int16_t, n), n, 9))
// large: n=960
// small: n=40
#include <stdint.h>

int32_t frame_energy(const int16_t *x, int n, int shift) {
  int32_t energy = 0;
  for (int i = 0; i < n; i++)
    energy += (x[i] * x[i]) >> shift;
  return energy;
}
