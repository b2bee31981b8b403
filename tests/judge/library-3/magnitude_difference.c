// Average magnitude difference for each lag.
// call: magnitude_difference(ANY(int32_t, lags), IN(int16_t, n + lags, -16000, 16000), n, lags)
// large: n=160 lags=64
// small: n=21 lags=5
#include <stdint.h>

void magnitude_difference(int32_t *out, const int16_t *x, int n, int lags) {
  for (int lag = 0; lag < lags; lag++) {
    int32_t sum = 0;
    for (int i = 0; i < n; i++) {
      int d = x[i] - x[i + lag];
      sum += d < 0 ? -d : d;
    }
    out[lag] = sum;
  }
}
