// Leaky rectifier, in place.
// call: leaky_rectify(ANY(int8_t, n), n, 26)
// large: n=4096
// small: n=50
#include <stdint.h>

void leaky_rectify(int8_t *x, int n, int slope) {
  for (int i = 0; i < n; i++)
    if (x[i] < 0) x[i] = (int8_t)((x[i] * slope) >> 8);
}
