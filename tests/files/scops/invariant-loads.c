// RUN: hexweave scops %s --clang-flag=-fno-discard-value-names --clang-flag=-fno-strict-aliasing
struct table {
  int rows, length, cells[];
};

void own_fields(struct table *t) {
  for (int i = 0; i < t->rows; i++)
    for (int j = 0; j < t->length; j++) t->cells[i * t->length + j] += 1;
}
// check: own_fields: SCoP
// not: boxed
// check: 4-byte elements at t + 8
// check: invariant load L1
// sameln: after L0
// nextln: t[1]
// nextln: context
// sameln: >= 1 }
// check: must_write
// sameln: t_2[i0, i1]

void conditional(int *out, int **scale, int n, int scaled) {
  for (int i = 0; i < n; i++) out[i] = scaled > 3 ? **scale : i;
}
// check: conditional: SCoP
// check: invariant load L0
// check: context    [n, scaled] -> { : n >= 1 and scaled >= 4 }
// nextln: invariant load L1
// sameln: after L0
// check: context    [n, scaled] -> { : n >= 1 and scaled >= 4 }

void overwritten(int *v) {
  for (int i = 0; i < 100; i++) v[i] += v[7] ^ i;
}
// check: overwritten: SCoP
// not: invariant load
// check: flow dependence on v
