// Dot products of rows of one-bit weights with one input.
// call: binary_dense(ANY(int32_t, rows), ANY(uint32_t, words), ANY(uint32_t, rows * words), rows, words)
// large: rows=32 words=32
// small: rows=3 words=5
#include <stdint.h>

void binary_dense(int32_t *out, const uint32_t *in, const uint32_t *w, int rows, int words) {
  for (int r = 0; r < rows; r++) {
    int differing = 0;
    for (int i = 0; i < words; i++) differing += __builtin_popcount(in[i] ^ w[r * words + i]);
    out[r] = 32 * words - 2 * differing;
  }
}
