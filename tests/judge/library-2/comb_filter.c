// Three-tap long-term predictor over a past signal.
// call: int16_t *s = IN(int16_t, n + 130, -9000, 9000); comb_filter(ANY(int16_t, n), s + 128, 77, n, 9000, 4000)
// large: n=960
// small: n=33
#include <stdint.h>

void comb_filter(int16_t *y, const int16_t *x, int period, int n, int16_t centre, int16_t sides) {
  for (int i = 0; i < n; i++)
    y[i] = (int16_t)(x[i] + ((centre * x[i - period] + sides * (x[i - period + 1] + x[i - period - 1])) >> 15));
}
