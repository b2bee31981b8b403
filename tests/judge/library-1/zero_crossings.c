// Number of sign changes.
// call: KEEP(zero_crossings(ANY(int16_t, n), n))
// large: n=1601
// small: n=41
#include <stdint.h>

int zero_crossings(const int16_t *x, int n) {
  int count = 0;
  for (int i = 1; i < n; i++)
    count += (x[i - 1] ^ x[i]) < 0;
  return count;
}
