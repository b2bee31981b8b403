// Linear-prediction residual, with the filter running backwards over the signal.
// call: lpc_residual(ANY(int16_t, n), (int16_t *)IN(int16_t, n + order, -4000, 4000) + order, IN(int16_t, order, -4096, 4096), n, order)
// large: n=320 order=16
// small: n=25 order=6
#include <stdint.h>

void lpc_residual(int16_t *out, const int16_t *in, const int16_t *a, int n, int order) {
  for (int i = 0; i < n; i++) {
    int32_t acc = in[i] * 4096;
    for (int k = 0; k < order; k++)
      acc -= a[k] * in[i - 1 - k];
    acc = (acc + 2048) >> 12;
    out[i] = (int16_t)(acc > 32767 ? 32767 : acc < -32768 ? -32768 : acc);
  }
}
