// Convolution along time, channels last.
// call: conv1d_s8(ANY(int32_t, steps * outs), ANY(int8_t, (steps + 2) * ins), ANY(int8_t, outs * 3 * ins), steps, ins, outs)
// large: steps=10 ins=32 outs=16
// small: steps=2 ins=7 outs=3
#include <stdint.h>

void conv1d_s8(int32_t *out, const int8_t *in, const int8_t *w, int steps, int ins, int outs) {
  for (int t = 0; t < steps; t++)
    for (int o = 0; o < outs; o++) {
      int32_t acc = 0;
      for (int k = 0; k < 3; k++)
        for (int c = 0; c < ins; c++)
          acc += in[(t + k) * ins + c] * w[(o * 3 + k) * ins + c];
      *out++ = acc;
    }
}
