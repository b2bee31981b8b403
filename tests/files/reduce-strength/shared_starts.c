// RUN: hexweave opt %s --passes canonical-loops,reduce-strength --verify-each

// The last loop starts at the same rows as the nest, which need not have run.
void rows(volatile char *v, int skip, int width, int height) {
  for (int y = 0; y < height; y++)
    for (int x = 0; x < width; x++) v[skip + x] = v[skip + width + x] + v[skip + 2 * width + x];
  for (int x = 0; x < width; x++) v[skip + x] = v[skip + width + x];
}
// check: @rows
// not: mul
