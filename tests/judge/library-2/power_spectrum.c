// Power spectrum of interleaved complex bins.
// call: power_spectrum(ANY(uint32_t, n), IN(int16_t, 2 * n, -32767, 32767), n)
// large: n=512
// small: n=33
#include <stdint.h>

void power_spectrum(uint32_t *power, const int16_t *bins, int n) {
  while (n-- > 0) {
    int32_t re = *bins++, im = *bins++;
    *power++ = (uint32_t)(re * re + im * im) >> 1;
  }
}
