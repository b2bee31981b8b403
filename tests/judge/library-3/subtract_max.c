// Subtracts each row's maximum, the first step of a softmax.
// call: subtract_max(ANY(int16_t, rows * n), ANY(int8_t, rows * n), rows, n)
// large: rows=8 n=256
// small: rows=2 n=10
#include <stdint.h>

void subtract_max(int16_t *out, const int8_t *in, int rows, int n) {
  for (int r = 0; r < rows; r++, in += n, out += n) {
    int8_t most = -128;
    for (int i = 0; i < n; i++)
      if (in[i] > most) most = in[i];
    for (int i = 0; i < n; i++) out[i] = (int16_t)(in[i] - most);
  }
}
