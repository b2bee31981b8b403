// Reads calls of loop nests from standard input, makes them between guard pages, and prints a digest of each.
#include <stdint.h>
#include <stdio.h>

enum { PAGE = 1 << 16, ARRAYS = 4, SYS_MPROTECT = 226 };
enum fill { BYTES = 1, HALVES = 2, WORDS = 4, DOUBLE_WORDS = 8, FLOATS };

// Offsets count from the start of the first array's page. `calls.py` writes these.
struct call {
  int32_t nest, seed, sizes[4];
  struct { int32_t pointer, start, end, fill; } arrays[ARRAYS];
};

extern uint64_t (*const nests[])(void *, void *, void *, void *, int, int, int, int);

// Even pages are unmapped.
static uint8_t arena[2 * ARRAYS + 1][PAGE] __attribute__((aligned(PAGE)));
static uint32_t random_state;

static uint32_t next_random(void) {
  random_state ^= random_state << 13;
  random_state ^= random_state >> 17;
  return random_state ^= random_state << 5;
}

// Ends of the range and small values are common, since rounding and saturation go wrong there.
static uint32_t next_word(enum fill fill) {
  if (fill == FLOATS) return __builtin_bit_cast(uint32_t, (float)(int32_t)next_random() * 0x1p-31f);
  uint32_t signs = fill == BYTES ? 0x80808080 : fill == HALVES ? 0x80008000 : 0x80000000;
  uint32_t kind = next_random() % 16, bits = next_random();
  const uint32_t special[] = {signs, ~signs, 0, ~0u, bits & (signs >> (fill == BYTES ? 7 : fill == HALVES ? 15 : 31)) * 7};
  return kind < 5 ? special[kind] : bits;
}

static void unmap(void *page) {
  register long r6 __asm__("r6") = SYS_MPROTECT, r0 __asm__("r0") = (long)page;
  register long r1 __asm__("r1") = PAGE, r2 __asm__("r2") = 0;
  __asm__ volatile("trap0(#1)" : "+r"(r0) : "r"(r6), "r"(r1), "r"(r2) : "memory");
}

int main(void) {
  for (int page = 0; page <= 2 * ARRAYS; page += 2) unmap(arena[page]);
  uint8_t *base = arena[1];
  for (struct call call; fread(&call, sizeof call, 1, stdin);) {
    void *pointers[ARRAYS];
    random_state = call.seed * 2654435761u | 1;
    for (int i = 0; i < ARRAYS; i++) {
      pointers[i] = base + call.arrays[i].pointer;
      for (int at = call.arrays[i].start; at < call.arrays[i].end; at += 4)
        *(uint32_t *)(base + at) = next_word(call.arrays[i].fill);
    }
    const int32_t *sizes = call.sizes;
    uint64_t digest = nests[call.nest](pointers[0], pointers[1], pointers[2], pointers[3], sizes[0], sizes[1], sizes[2],
                                       sizes[3]);
    for (int i = 0; i < ARRAYS; i++)
      for (int at = call.arrays[i].start; at < call.arrays[i].end; at += 4)
        digest = (digest ^ *(uint32_t *)(base + at)) * 0x100000001b3u + (digest >> 40);
    printf("%llx\n", digest);
  }
  return 0;
}
