// Inverse quantisation of transform blocks.
// call: dequantize(ANY(int16_t, 64 * blocks), IN(int16_t, 64 * blocks, -200, 200), IN(uint16_t, 64, 1, 99), blocks)
// large: blocks=24
// small: blocks=1
#include <stdint.h>

void dequantize(int16_t *out, const int16_t *levels, const uint16_t *steps, int blocks) {
  for (int b = 0; b < blocks; b++)
    for (int i = 0; i < 64; i++) *out++ = (int16_t)(*levels++ * steps[i]);
}
