// RUN: hexweave opt %s --passes canonical-loops,reduce-strength --verify-each

// Both inner loops start at the same rows, and neither runs before the other on every path.
void either(volatile char *v, int skip, int width, int height) {
  int y = 0;
  do {
    int x = 0;
    if (v[-1])
      do v[skip + x] = v[skip + width + x] + v[skip + 2 * width + x];
      while (++x != height);
    else
      do v[skip + width + x] = v[skip + x] - 1;
      while (++x != width);
  } while (++y != height);
}
// check: @either
// not: mul
