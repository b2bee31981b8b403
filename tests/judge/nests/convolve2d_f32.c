// A two-dimensional convolution with a kernel of run-time size.
// call: convolve2d_f32(ANY(float, h * w), ANY(float, (h + k) * (w + k)), ANY(float, k * k), h, w, k)
// large: h=8 w=48 k=7
// small: h=3 w=9 k=3
// most: k=9
#include <stdint.h>

void convolve2d_f32(float *restrict out, const float *restrict in, const float *restrict kernel, int h, int w, int k) {
  for (int y = 0; y < h; y++)
    for (int x = 0; x < w; x++) {
      float acc = 0.0f;
      for (int v = 0; v < k; v++)
        for (int u = 0; u < k; u++)
          acc += in[(y + v) * (w + k) + x + u] * kernel[v * k + u];
      out[y * w + x] = acc;
    }
}
