// Sum of the absolute Hadamard coefficients of 4x4 differences along a row of blocks.
// call: KEEP(hadamard_cost(ANY(uint8_t, 16 * blocks), ANY(uint8_t, 16 * blocks), 4 * blocks, blocks))
// large: blocks=64
// small: blocks=2
#include <stdint.h>

int hadamard_cost(const uint8_t *a, const uint8_t *b, int stride, int blocks) {
  int total = 0;
  for (int k = 0; k < blocks; k++, a += 4, b += 4) {
    int t[4][4];
    for (int y = 0; y < 4; y++) {
      const uint8_t *p = a + y * stride, *q = b + y * stride;
      int s0 = p[0] - q[0] + p[1] - q[1], d0 = p[0] - q[0] - p[1] + q[1];
      int s1 = p[2] - q[2] + p[3] - q[3], d1 = p[2] - q[2] - p[3] + q[3];
      t[y][0] = s0 + s1, t[y][1] = d0 + d1, t[y][2] = s0 - s1, t[y][3] = d0 - d1;
    }
    for (int x = 0; x < 4; x++) {
      int s0 = t[0][x] + t[1][x], d0 = t[0][x] - t[1][x], s1 = t[2][x] + t[3][x], d1 = t[2][x] - t[3][x];
      total += __builtin_abs(s0 + s1) + __builtin_abs(d0 + d1) + __builtin_abs(s0 - s1) + __builtin_abs(d0 - d1);
    }
  }
  return total >> 1;
}
