// RUN: hexweave opt %s --stop-after promote --remarks --verify-each
struct table {
  int rows, length, *cells;
};

void fields(struct table *t) {
  for (int i = 0; i < t->rows; i++)
    for (int j = 0; j < t->length; j++) t->cells[i * t->length + j] += 1;
}
// check: @fields
// check: @hexweave.load.if
// check: icmp uge
// check: store
// sameln: !hexweave.scope
// not: load
// check: br i1

void accumulator(float *sums, const float *x, int rows, int n) {
  for (int i = 0; i < rows; i++)
    for (int j = 0; j < n; j++) sums[i] += x[i * n + j];
}

// The load is among what the loop writes, so a check would always fail.
void overwritten(int *v, int n) {
  for (int i = 0; i < n; i++) v[i] += v[0];
}

// Nothing bounds the stores.
void scattered(int *v, const int *where, const int *step, int n) {
  for (int i = 0; i < n; i++) v[where[i]] += *step;
}

// check: ; fields: applied: invariant loads are hoisted behind a run-time overlap check
// check: ; accumulator: applied: a run-time overlap check lets values at invariant addresses stay in registers
// not: overlap check
