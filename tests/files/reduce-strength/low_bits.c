// RUN: hexweave opt %s --passes canonical-loops,reduce-strength && hexweave compile %s

// The count has two bits, but is computed in a whole word.
volatile char *align(volatile char *p) {
  while ((unsigned)p & 3) *p++ = 0;
  return p;
}
// check: @align
// not: i2
// check: loop0
