// The centre nearest to each point.
// call: nearest_centre_f32(ANY(int32_t, n), ANY(float, n * dims), ANY(float, centres * dims), n, centres, dims)
// large: n=24 centres=16 dims=20
// small: n=3 centres=5 dims=6
#include <stdint.h>

void nearest_centre_f32(int32_t *restrict label, const float *restrict point, const float *restrict centre,
                        int n, int centres, int dims) {
  for (int i = 0; i < n; i++) {
    float least = 1e30f;
    int where = -1;
    for (int c = 0; c < centres; c++) {
      float distance = 0.0f;
      for (int d = 0; d < dims; d++) {
        float gap = point[i * dims + d] - centre[c * dims + d];
        distance += gap * gap;
      }
      if (distance < least) {
        least = distance;
        where = c;
      }
    }
    label[i] = where;
  }
}
