// RUN: hexweave opt %s --stop-after unswitch --remarks --verify-each

void rows(float *a, int n, int m) {
  for (int i = 0; i < n; i++)
    for (int k = 0; k < m; k++) a[i * m + k] += 1.0f;
}
// The copy for no trips has nothing to do, and is gone.
// check: @rows
// check: icmp sgt i32 %v2, 0
// check: phi
// check: phi
// not: phi
// check: ret void

void outside(int);
void shares_a_loop(int n, int m) {
  for (int i = 0; i < n; i++) {
    if (m > 5) outside(0);
    for (int k = 0; k < 100; k++) outside(k);
  }
}
// check: rows: applied: a test that it never changes was moved in front of it
// not: shares_a_loop:
