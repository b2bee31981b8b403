// FAIL: hexweave loops %s --function absent
// FAIL: hexweave loops %s --at m=3
void clear(volatile int *v, int n) {
  while (n--) *v = 0;
}
// check: no function `absent` is defined here
// check: --at names `m`, but no value has that name
