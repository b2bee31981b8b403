// Mean and mean square of a row, then its normalisation.
// call: layer_norm(IN(int16_t, n, -1000, 1000), IN(int16_t, n, -9000, 9000), n, 10)
// large: n=1024
// small: n=32
#include <stdint.h>

void layer_norm(int16_t *x, const int16_t *weight, int n, int log2_n) {
  int32_t sum = 0, squares = 0;
  for (int i = 0; i < n; i++) {
    sum += x[i];
    squares += x[i] * x[i];
  }
  int mean = sum >> log2_n, shift = (32 - __builtin_clz((uint32_t)(squares >> log2_n) | 1)) / 2 + 4;
  for (int i = 0; i < n; i++)
    x[i] = (int16_t)(((x[i] - mean) * weight[i]) >> shift);
}
