// RUN: hexweave compile %s

// check: in_halves:
// check: mpy(
// not: mpy
int in_halves(int wide, short narrow) { return (wide >> 16) * narrow + (((wide & 0xffff) * narrow) >> 16); }

// check: saturate:
// check: sath(
int saturate(int v) {
  if (v > 32767) return 32767;
  return v < -32768 ? -32768 : v;
}

// check: near_miss:
// not: sath(
int near_miss(int v) {
  if (v > 32767) return 32767;
  return v < -32767 ? -32767 : v;
}
