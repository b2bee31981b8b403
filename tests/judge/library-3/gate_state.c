// The state update of a gated recurrent unit.
// call: gate_state(ANY(int16_t, n), IN(int16_t, n, 0, 32767), ANY(int16_t, n), n)
// large: n=512
// small: n=24
#include <stdint.h>

void gate_state(int16_t *state, const int16_t *gate, const int16_t *candidate, int n) {
  for (int i = 0; i < n; i++) state[i] = (int16_t)((gate[i] * state[i] + (32767 - gate[i]) * candidate[i]) >> 15);
}
