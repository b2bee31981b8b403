// A Q15 FIR filter.
#include <stdint.h>

void fir(int16_t *restrict y, const int16_t *restrict x, const int16_t *restrict h, int n, int taps) {
  for (int i = 0; i < n; i++) {
    int32_t sum = 0;
    for (int k = 0; k < taps; k++)
      sum += x[i + k] * h[k];
    y[i] = (int16_t)(sum >> 15);
  }
}
