// Two ways to apply a gain with saturation. The second gives the compiler less to work with.
#include <stdint.h>

static int16_t saturate(int32_t x) { return x > 32767 ? 32767 : x < -32768 ? -32768 : (int16_t)x; }

void gain(int16_t *out, const int16_t *in, int16_t level, int n) {
  for (int i = 0; i < n; i++) out[i] = saturate(in[i] * level >> 12);
}

int16_t limit(int32_t x);

void gain_through_call(int16_t *out, const int16_t *in, int16_t level, int n) {
  for (int i = 0; i < n; i++) out[i] = limit(in[i] * level >> 12);
}
