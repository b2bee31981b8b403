// Overlap-add with a symmetric window.
// call: overlap_add(ANY(int16_t, n), ANY(int16_t, n), ANY(int16_t, n), IN(int16_t, n, 0, 32767), n)
// large: n=512
// small: n=20
#include <stdint.h>

void overlap_add(int16_t *out, const int16_t *old, const int16_t *fresh, const int16_t *w, int n) {
  for (int i = 0; i < n; i++) {
    int32_t v = (old[i] * w[n - 1 - i] + fresh[i] * w[i] + 16384) >> 15;
    out[i] = (int16_t)(v > 32767 ? 32767 : v < -32768 ? -32768 : v);
  }
}
