// Rank-one update of a matrix of 32-bit sums.
// call: outer_product(IN(int32_t, m * n, -9999, 9999), ANY(int8_t, m), ANY(int8_t, n), m, n)
// large: m=24 n=128
// small: m=4 n=11
#include <stdint.h>

void outer_product(int32_t *sums, const int8_t *a, const int8_t *b, int m, int n) {
  for (int i = 0; i < m; i++)
    for (int j = 0; j < n; j++)
      sums[i * n + j] += a[i] * b[j];
}
