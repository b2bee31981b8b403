// A polynomial of run-time degree at many points.
// call: horner_f32(ANY(float, n), ANY(float, n), ANY(float, terms), n, terms)
// large: n=256 terms=12
// small: n=13 terms=5
// most: terms=12
#include <stdint.h>

void horner_f32(float *restrict y, const float *restrict x, const float *restrict c, int n, int terms) {
  for (int i = 0; i < n; i++) {
    float acc = 0.0f;
    for (int k = 0; k < terms; k++)
      acc = acc * x[i] + c[k];
    y[i] = acc;
  }
}
