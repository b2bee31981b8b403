// Packed 24-bit samples to 32 bits.
// call: unpack_s24(ANY(int32_t, n), ANY(uint8_t, 3 * n), n)
// large: n=1024
// small: n=30
#include <stdint.h>

void unpack_s24(int32_t *out, const uint8_t *in, int n) {
  for (int i = 0; i < n; i++, in += 3)
    out[i] = (int32_t)((uint32_t)in[0] << 8 | (uint32_t)in[1] << 16 | (uint32_t)in[2] << 24);
}
