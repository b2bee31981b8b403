// A one-pole filter down each column, in place.
// call: smooth_columns_f32(ANY(float, h * w), h, w)
// large: h=40 w=64
// small: h=7 w=9
#include <stdint.h>

void smooth_columns_f32(float *image, int h, int w) {
  for (int x = 0; x < w; x++)
    for (int y = 1; y < h; y++)
      image[y * w + x] = 0.75f * image[(y - 1) * w + x] + 0.25f * image[y * w + x];
}
