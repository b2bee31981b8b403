// FAIL: hexweave loops %s --function absent
// FAIL: hexweave loops %s --at m=3
// FAIL: hexweave loops %s --at n=99999999999
void clear(volatile int *v, int n) {
  while (n--) *v = 0;
}
// check: no function `absent` is defined here
// check: --at names `m`, but no integer has that name
// check: does not fit in its 32 bits
