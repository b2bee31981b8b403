// Forward substitution with a unit lower triangle, for several right-hand sides.
// call: forward_solve_f32(ANY(float, n * sides), ANY(float, n * n), n, sides)
// large: n=24 sides=16
// small: n=6 sides=5
// most: n=24
#include <stdint.h>

void forward_solve_f32(float *restrict x, const float *restrict lower, int n, int sides) {
  for (int s = 0; s < sides; s++)
    for (int i = 0; i < n; i++) {
      float rest = x[s * n + i];
      for (int j = 0; j < i; j++)
        rest -= lower[i * n + j] * x[s * n + j];
      x[s * n + i] = rest * 0.03125f;
    }
}
