// RUN: hexweave scops %s --clang-flag=-fno-builtin --clang-flag=-fno-discard-value-names
int P[100], Q[100];

void exit_value(const char *restrict flags) {
  for (int i = 0; i < 40; i++)
    if (flags[i]) {
      int j;
      for (j = 0; j < 90; j++) P[j] = 0;
      Q[j] = 1;
    }
}
// check: exit_value: SCoP
// check: , boxed
// check: domain     { S0[i0] : i0 >= 0 and i0 <= 39 }
// check: may_write  { S0[i0] -> P[o0] : i0 >= 0 and i0 <= 39 and o0 >= 0 and o0 <= 89 }
// nextln: may_write  { S0[i0] -> Q[90] : i0 >= 0 and i0 <= 39 }
// nextln: output dependence on P

void merged_exit_value(const char *restrict flags, int w) {
  for (int i = 0; i < 40; i++)
    if (flags[i]) {
      int j;
      for (j = 0; j < w; j++) P[j] += i;
      Q[j] += i;
    }
}
// check: merged_exit_value: SCoP
// check: may_write  [w] -> { S0[i0] -> Q[0] : w <= 0
// sameln: Q[w] : w >= 1

void only_a_box(char *s) {
  do *s ^= 32; while (*++s);
}
// check: only_a_box: SCoP
// check: domain     { S0[] }
// check: may_write  { S0[] -> s[o0] : o0 >= 0 }

void subscript_from_data(int *restrict bins, const unsigned char *pixels) {
  for (int i = 0; i < 1000; i++) bins[pixels[i]]++;
}
// check: subscript_from_data: SCoP
// check: may_write  { S0[i0] -> bins[o0] : i0 >= 0 and i0 <= 999 and o0 >= 0 and o0 <= 255 }
