// RUN: hexweave opt %s --passes canonical-loops,version-streams --remarks --verify-each

// One subtraction and one comparison, which `out == in` passes.
void scale(float *out, const float *in, int n) {
  for (int i = 0; i < n; i++) out[i] = in[i] * 3;
}
// check: @scale
// check: sub i32
// not: and i1
// check: icmp uge
// nextln: br i1

void apart(float *restrict out, const float *in, int n) {
  for (int i = 0; i < n; i++) out[i] = in[i] * 3;
}

void recurrence(float *v, int n, int lag) {
  for (int i = lag; i < n; i++) v[i] = v[i - lag] * 3;
}

void look_up(unsigned char *out, const unsigned char *in, const unsigned char *table, int n) {
  for (int i = 0; i < n; i++) out[i] = table[in[i]];
}
// check: ; scale: applied: a run-time overlap check lets loads run ahead
// nextln: ; look_up: applied
// not: applied
