// Autocorrelation in floats: each lag has one product fewer.
// call: correlate_f32(ANY(float, lags), ANY(float, n), n, lags)
// large: n=240 lags=17
// small: n=23 lags=5
#include <stdint.h>

void correlate_f32(float *restrict r, const float *restrict x, int n, int lags) {
  for (int lag = 0; lag < lags; lag++) {
    float acc = 0.0f;
    for (int i = 0; i < n - lag; i++)
      acc += x[i] * x[i + lag];
    r[lag] = acc;
  }
}
