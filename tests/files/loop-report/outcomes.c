// RUN: hexweave loops %s && hexweave compile -g %s

unsigned checksum(const unsigned *table, const unsigned char *bytes, int n) {
  unsigned sum = 0;
  for (int i = 0; i < n; i++) sum = table[(sum + bytes[i]) & 255];
  return sum;
}
// check: checksum: loop
// check: main loop$(= +)hardware loop0
// check: preheader
// nextln: control
// nextln: schedule$(= +)II
// sameln: recurrence bound
// nextln: recurrence
// sameln: memw(
// nextln: for each source iteration

void visit(int);
void calls(int n) {
  for (int i = 0; i < n; i++) visit(i);
}
// check: calls: loop
// check: no hardware loop:
// sameln: visit

// The assembly says the same.
// check: outcomes.c:5, depth 1, trips n;
// check: hardware loop
// check: outcomes.c:20, depth 1, trips n;
// nextln: no hardware loop
