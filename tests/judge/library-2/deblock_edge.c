// Deblocking across a horizontal edge.
// call: deblock_edge((uint8_t *)IN(uint8_t, 4 * w, 100, 130) + 2 * w, w, w, 20, 9, 3)
// large: w=512
// small: w=16
#include <stdint.h>

static int limit(int v, int low, int high) { return v < low ? low : v > high ? high : v; }
void deblock_edge(uint8_t *edge, int stride, int w, int alpha, int beta, int most) {
  for (int x = 0; x < w; x++) {
    int p1 = edge[x - 2 * stride], p0 = edge[x - stride], q0 = edge[x], q1 = edge[x + stride];
    int is_smooth = __builtin_abs(p0 - q0) < alpha && __builtin_abs(p1 - p0) < beta && __builtin_abs(q1 - q0) < beta;
    int delta = is_smooth ? limit((4 * (q0 - p0) + p1 - q1 + 4) >> 3, -most, most) : 0;
    edge[x - stride] = (uint8_t)limit(p0 + delta, 0, 255);
    edge[x] = (uint8_t)limit(q0 - delta, 0, 255);
  }
}
