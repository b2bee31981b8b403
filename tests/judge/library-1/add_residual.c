// Adds 8x8 residual blocks to a row of predicted pixels.
// call: add_residual(ANY(uint8_t, 64 * blocks), IN(int16_t, 64 * blocks, -300, 300), 8 * blocks, blocks)
// large: blocks=32
// small: blocks=1
#include <stdint.h>

void add_residual(uint8_t *pixels, const int16_t *residual, int stride, int blocks) {
  for (int b = 0; b < blocks; b++, residual += 64)
    for (int y = 0; y < 8; y++)
      for (int x = 0; x < 8; x++) {
        int v = pixels[y * stride + 8 * b + x] + residual[8 * y + x];
        pixels[y * stride + 8 * b + x] = (uint8_t)(v < 0 ? 0 : v > 255 ? 255 : v);
      }
}
