// y += A' * x, walking A by rows.
// call: transposed_matvec_f32(ANY(float, cols), ANY(float, rows * cols), ANY(float, rows), rows, cols)
// large: rows=48 cols=96
// small: rows=6 cols=11
#include <stdint.h>

void transposed_matvec_f32(float *y, const float *a, const float *x, int rows, int cols) {
  for (int r = 0; r < rows; r++)
    for (int c = 0; c < cols; c++)
      y[c] += a[r * cols + c] * x[r];
}
