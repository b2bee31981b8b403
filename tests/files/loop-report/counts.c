// RUN: hexweave loops %s --counts-only --at n=100,taps=8,from=1,to=10

void fir(short *restrict out, const short *x, const short *h, int n, int taps) {
  for (int i = 0; i < n; i++) {
    int sum = 0;
    for (int k = 0; k < taps; k++) sum += x[i + k] * h[k];
    out[i] = sum >> 15;
  }
}
// check: fir: loop
// sameln: counts.c:4, depth 1
// nextln: i = {0,+,1}
// nextln: trips$(= +)n; never more than 2147483647
// nextln: evaluated$(= +)100
// check: counts.c:6, depth 2
// check: trips$(= +)taps;
// nextln: evaluated$(= +)8

void odd_step(volatile char *v, unsigned char from, unsigned char to) {
  for (unsigned char i = from; i != to; i += 3) v[i] = 0;
}
// check: odd_step: loop
// check: never more than 256
// nextln: evaluated$(= +)3

int search(const int *v, int n) {
  for (int i = 0; i < n; i++)
    if (v[i] == 7) return i;
  return -1;
}
// check: search: loop
// check: at most n;
// sameln: tests v[i], which does not change by a fixed step
// nextln: at most 100

void may_wrap(volatile char *v, unsigned n) {
  for (unsigned i = 0; i < n; i += 3) v[i] = 0;
}
// check: may_wrap: loop
// check: provided$(= +)n <=u 4294967293
// nextln: evaluated$(= +)34

void doubling(volatile int *v) {
  for (int i = 1; i < 1000; i *= 2) *v = i;
}
// check: doubling: loop
// check: trips$(= +)10
