// Nearest entry of a codebook, by squared distance.
// call: KEEP(nearest_code(IN(int16_t, dims, -2000, 2000), IN(int16_t, entries * dims, -2000, 2000), entries, dims))
// large: entries=128 dims=16
// small: entries=9 dims=10
#include <stdint.h>

int nearest_code(const int16_t *target, const int16_t *book, int entries, int dims) {
  int32_t least = INT32_MAX;
  int best = 0;
  for (int e = 0; e < entries; e++) {
    int32_t distance = 0;
    for (int d = 0; d < dims; d++) {
      int16_t difference = (int16_t)(target[d] - *book++);
      distance += difference * difference;
    }
    if (distance < least) least = distance, best = e;
  }
  return best;
}
