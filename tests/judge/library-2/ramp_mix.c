// Adds a Q31-scaled signal into a bus, with a gain that ramps.
// call: ramp_mix(IN(int32_t, n, -9999999, 9999999), ANY(int16_t, n), n, 1 << 20, 99)
// large: n=960
// small: n=36
#include <stdint.h>

void ramp_mix(int32_t *bus, const int16_t *in, int n, int32_t gain, int32_t step) {
  for (int i = 0; i < n; i++, gain += step)
    bus[i] += (gain >> 16) * in[i];
}
