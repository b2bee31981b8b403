// A noise gate with a fixed threshold.
// call: noise_gate(ANY(int16_t, n), n, 4000)
// large: n=1024
// small: n=33
#include <stdint.h>

void noise_gate(int16_t *x, int n, int threshold) {
  for (int i = 0; i < n; i++)
    if (x[i] < threshold && x[i] > -threshold) x[i] = (int16_t)(x[i] >> 3);
}
