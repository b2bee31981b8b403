// RUN: hexweave scops %s
// FAIL: hexweave scops %s --function missing
void log_row(int);
struct node {
  struct node *next;
  int value;
};

void calls(int *a, int n) {
  for (int i = 0; i < n; i++) {
    for (int j = 0; j < n; j++) a[j] += i;
    log_row(i);
  }
}
// check: calls: SCoP
// check: calls: loop
// sameln: is in no SCoP: a call may touch memory or never return

void walks(struct node *p) {
  for (; p; p = p->next) p->value++;
}
// check: walks: loop
// sameln: the base pointer of an access changes within the region

void polls(volatile int *port, int n) {
  for (int i = 0; i < n; i++) *port = i;
}
// check: polls: loop
// sameln: an access is volatile or atomic

// check: it defines no function named `missing`
