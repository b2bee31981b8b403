// Matrix product of bytes with zero points.
// call: gemm_u8(ANY(int32_t, m * n), ANY(uint8_t, m * k), ANY(uint8_t, k * n), m, n, k, 128, 120)
// large: m=8 n=128 k=32
// small: m=3 n=5 k=7
#include <stdint.h>

void gemm_u8(int32_t *c, const uint8_t *a, const uint8_t *b, int m, int n, int k, uint8_t a_zero, uint8_t b_zero) {
  for (int i = 0; i < m; i++)
    for (int j = 0; j < n; j++) {
      int32_t acc = 0;
      for (int p = 0; p < k; p++) acc += (a[i * k + p] - a_zero) * (b[p * n + j] - b_zero);
      c[i * n + j] = acc;
    }
}
