// Splits interleaved chroma into two planes.
// call: split_chroma(ANY(uint8_t, n), ANY(uint8_t, n), ANY(uint8_t, 2 * n), n)
// large: n=2048
// small: n=44
#include <stdint.h>

void split_chroma(uint8_t *u, uint8_t *v, const uint8_t *uv, int n) {
  for (int i = 0; i < n; i++) {
    u[i] = uv[2 * i];
    v[i] = uv[2 * i + 1];
  }
}
