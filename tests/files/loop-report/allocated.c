// RUN: hexweave opt %s --stop-after schedule -o %t.mir && hexweave loops %t.mir

void fill(volatile int *v, int n) {
  for (int i = 0; i < n; i++) *v = i;
}
// check: its registers are already allocated
// not: no loop is left
