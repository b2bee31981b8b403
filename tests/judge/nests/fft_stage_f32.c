// One radix-2 stage over split real and imaginary arrays, twiddle by twiddle.
// call: fft_stage_f32(ANY(float, 2 * half * groups), ANY(float, 2 * half * groups), ANY(float, 2 * half), half, groups)
// large: half=16 groups=32
// small: half=4 groups=5
#include <stdint.h>

void fft_stage_f32(float *restrict re, float *restrict im, const float *restrict twiddle, int half, int groups) {
  for (int k = 0; k < half; k++) {
    float c = twiddle[2 * k], s = twiddle[2 * k + 1];
    for (int g = 0; g < groups; g++) {
      int top = 2 * half * g + k, bottom = top + half;
      float x = re[bottom] * c - im[bottom] * s, y = re[bottom] * s + im[bottom] * c;
      re[bottom] = re[top] - x;
      im[bottom] = im[top] - y;
      re[top] += x;
      im[top] += y;
    }
  }
}
