// Dead-zone quantisation of transform coefficients; says whether any is left.
// call: KEEP(quantize(IN(int16_t, n, -4000, 4000), IN(uint16_t, n, 100, 13000), IN(uint16_t, n, 0, 40), n))
// large: n=1024
// small: n=16
#include <stdint.h>

int quantize(int16_t *coefficients, const uint16_t *scale, const uint16_t *bias, int n) {
  int any = 0;
  for (int i = 0; i < n; i++) {
    int c = coefficients[i];
    c = c > 0 ? (bias[i] + c) * scale[i] >> 16 : -((bias[i] - c) * scale[i] >> 16);
    coefficients[i] = (int16_t)c;
    any |= c;
  }
  return any != 0;
}
