// Overlap-add under a symmetric window.
// call: cross_fade(ANY(int16_t, n), ANY(int16_t, n), ANY(int16_t, n), IN(int16_t, n, 0, 32767), n)
// large: n=960
// small: n=30
#include <stdint.h>

void cross_fade(int16_t *out, const int16_t *old, const int16_t *fresh, const int16_t *window, int n) {
  for (int i = 0; i < n; i++)
    out[i] = (int16_t)((window[i] * fresh[i] + window[n - 1 - i] * old[i]) >> 15);
}
