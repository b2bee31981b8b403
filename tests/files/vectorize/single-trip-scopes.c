// RUN: hexweave opt %s --stop-after vectorize --remarks --verify-each

// The trips of k are independent, and become one vector. Those of j overlap, so no scope may say otherwise.
void overlapping(unsigned short *restrict b, int m) {
  for (int j = 0; j < m; j++)
    for (int k = 0; k < 4; k++) {
      int even = b[2 * j + 2 * k] + k, odd = b[2 * j + 2 * k + 1] + k;
      b[2 * j + 2 * k] = even > 65535 ? 65535 : even;
      b[2 * j + 2 * k + 1] = odd > 65535 ? 65535 : odd;
    }
}
// check: load i64
// not: hexweave.scope
// check: ret void
