// Runs each rule on all pairs of bytes, or on the edge values of wider types, and then at many lengths and
// alignments beside unmapped pages. It prints a digest for each rule.
#include <stdio.h>

typedef long long run(void *o, const void *a, const void *b, int n, int u);
typedef void measure(int n, int u, unsigned *bytes, unsigned *elements);

#define NEST(name, pairs, hvx, O, o_size, A, a_size, B, b_size, ...) \
  run name; \
  static void measure_##name(int n, int u, unsigned *bytes, unsigned *elements) { \
    bytes[0] = sizeof(O), bytes[1] = sizeof(A), bytes[2] = sizeof(B); \
    elements[0] = o_size, elements[1] = a_size, elements[2] = b_size; \
  }
#include "rules.c"
#undef NEST

enum { PAGE = 1 << 16, SLOT = 10 * PAGE, MARGIN = 256, EDGES = 32 };
enum placement { ALIGNED, UNALIGNED, AT_START, AT_END };

static u8 arena[4][SLOT + PAGE] __attribute__((aligned(PAGE)));
static u32 state, digest;

static u32 random_word(void) { return (state = state * 1664525 + 1013904223) ^ state >> 15; }

static void unmap(void *page) {
  register long r6 __asm__("r6") = 226, r0 __asm__("r0") = (long)page, r1 __asm__("r1") = PAGE, r2 __asm__("r2") = 0;
  __asm__ volatile("trap0(#1)" : "+r"(r0) : "r"(r6), "r"(r1), "r"(r2) : "memory");
}

// Numbers around zero and around the limits of each narrower type.
static u32 edge(unsigned index, unsigned bytes) {
  u32 top = 1u << (8 * bytes - 1), centres[] = {0, top, top >> 1, 256, 32768, -32768, 65536, top >> 4};
  return centres[index / 4 % 8] + index % 4 - 2;
}

static void trial(run *rule, measure *sizes, int n, int u, enum placement placement, int exhaustive) {
  unsigned bytes[3], elements[3];
  u8 *start[3];
  sizes(n, u, bytes, elements);
  for (int k = 0; k < 3; k++) {
    u8 *slot = arena[k] + PAGE;
    unsigned offsets[] = {MARGIN, MARGIN + (random_word() & 127 & -bytes[k]), 0, SLOT - bytes[k] * elements[k]};
    start[k] = slot + offsets[placement];
    for (unsigned i = 0; i < elements[k]; i++) {
      unsigned radix = bytes[1] == 1 && bytes[2] == 1 ? 256 : EDGES, index = k == 2 ? i / radix : i;
      u32 value = !exhaustive ? random_word() >> (random_word() & 1) * 24 : radix == 256 ? index : edge(index, bytes[k]);
      for (unsigned byte = 0; byte < bytes[k]; byte++) start[k][i * bytes[k] + byte] = value >> 8 * byte;
    }
  }
  u8 *from = start[0] - (placement == AT_START ? 0 : 128);
  u8 *to = start[0] + bytes[0] * elements[0] + (placement == AT_END ? 0 : 128);
  u64 result = rule(start[0], start[1], start[2], n, u);
  digest = (digest * 31 + (u32)result) * 31 + (u32)(result >> 32);
  for (u8 *p = from; p < to; p++) digest = digest * 33 + *p, *p = 0;
}

static void check(const char *name, run *rule, measure *sizes) {
  static const int lengths[] = {0, 1, 3, 4, 7, 8, 15, 16, 17, 31, 33, 63, 64, 65, 100, 127, 128, 129, 200, 256, 300, 400};
  static const int scalars[] = {3, 255, -1, 15, 32767, 100, 7, 40000, -32768, 6, 256, 1 << 30};
  unsigned bytes[3], elements[3];
  sizes(0, 0, bytes, elements);
  state = digest = 1;
  trial(rule, sizes, bytes[1] == 1 && bytes[2] == 1 ? 256 * 256 + 5 : EDGES * EDGES + 5, 3, ALIGNED, 1);
  for (unsigned i = 0; i < 4 * sizeof lengths / sizeof *lengths; i++)
    trial(rule, sizes, lengths[i / 4], scalars[random_word() % 12], i % 4, 0);
  printf("%s %08x\n", name, digest);
  fflush(stdout);
}

int main(void) {
  for (int k = 0; k < 4; k++) unmap(arena[k]);
#define NEST(name, ...) check(#name, name, measure_##name);
#include "rules.c"
  return 0;
}
