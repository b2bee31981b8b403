// Headroom of a block: the bits that any sample uses.
// call: KEEP(headroom(IN(int32_t, n, -99999, 99999), n))
// large: n=1024
// small: n=28
#include <stdint.h>

int headroom(const int32_t *x, int n) {
  uint32_t used = 1;
  for (int i = 0; i < n; i++)
    used |= (uint32_t)(x[i] ^ (x[i] >> 31));
  return __builtin_clz(used) - 1;
}
