// 3x3 convolution of one 8-bit plane into 32-bit sums.
// call: convolve3x3(ANY(int32_t, h * w), ANY(uint8_t, (h + 2) * (w + 8)), ANY(int8_t, 9), w, h, w + 8)
// large: w=128 h=12
// small: w=14 h=3
#include <stdint.h>

void convolve3x3(int32_t *out, const uint8_t *in, const int8_t *weights, int w, int h, int stride) {
  for (int y = 0; y < h; y++)
    for (int x = 0; x < w; x++) {
      int32_t acc = 0;
      for (int ky = 0; ky < 3; ky++)
        for (int kx = 0; kx < 3; kx++)
          acc += in[(y + ky) * stride + x + kx] * weights[3 * ky + kx];
      out[y * w + x] = acc;
    }
}
