// Cross-correlation over a range of lags, for a pitch search.
// call: pitch_correlate(IN(int16_t, n, -2000, 2000), IN(int16_t, n + lags, -2000, 2000), ANY(int32_t, lags), n, lags)
// large: n=160 lags=64
// small: n=21 lags=7
#include <stdint.h>

void pitch_correlate(const int16_t *x, const int16_t *y, int32_t *xcorr, int n, int lags) {
  for (int lag = 0; lag < lags; lag++) {
    int32_t sum = 0;
    for (int j = 0; j < n; j++)
      sum += x[j] * y[lag + j];
    xcorr[lag] = sum;
  }
}
