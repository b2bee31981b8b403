// Fully connected layer with a zero point, requantised by a Q31 multiplier.
// call: dense_s8(ANY(int8_t, outs), ANY(int8_t, ins), ANY(int8_t, outs * ins), IN(int32_t, outs, -9999, 9999), ins, outs, 128, 1395864371, 9)
// large: ins=256 outs=32
// small: ins=19 outs=6
#include <stdint.h>

void dense_s8(int8_t *out, const int8_t *in, const int8_t *w, const int32_t *bias, int ins, int outs, int32_t offset,
              int32_t multiplier, int shift) {
  for (int o = 0; o < outs; o++) {
    int32_t acc = bias[o];
    for (int i = 0; i < ins; i++)
      acc += (in[i] + offset) * w[o * ins + i];
    acc = (int32_t)(((int64_t)acc * multiplier + (1 << 30)) >> 31) >> shift;
    out[o] = (int8_t)(acc < -128 ? -128 : acc > 127 ? 127 : acc);
  }
}
