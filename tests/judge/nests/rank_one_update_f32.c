// A += x * y', the inner step of an LU factorisation.
// call: rank_one_update_f32(ANY(float, m * n), ANY(float, m), ANY(float, n), m, n)
// large: m=40 n=64
// small: m=6 n=9
#include <stdint.h>

void rank_one_update_f32(float *restrict a, const float *restrict x, const float *restrict y, int m, int n) {
  for (int i = 0; i < m; i++)
    for (int j = 0; j < n; j++)
      a[i * n + j] += x[i] * y[j];
}
