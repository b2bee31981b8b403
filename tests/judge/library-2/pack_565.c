// Packs four-byte pixels into 5-6-5 bits.
// call: pack_565(ANY(uint16_t, n), ANY(uint8_t, 4 * n), n)
// large: n=1280
// small: n=31
#include <stdint.h>

void pack_565(uint16_t *out, const uint8_t *rgba, int n) {
  for (int i = 0; i < n; i++, rgba += 4)
    out[i] = (uint16_t)((rgba[0] >> 3) << 11 | (rgba[1] >> 2) << 5 | rgba[2] >> 3);
}
