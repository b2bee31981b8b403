// Vectors of many shapes, aggregates as values, wide integers and bit fields.
#include <stdio.h>

#define APART __attribute__((noinline))

static unsigned hash, state = 1;
static volatile int one = 1;

APART static void fill(void *to, int bytes) {
    for (unsigned char *byte = to; bytes--;) *byte++ = (state = state * 1664525 + 1013904223) >> 24;
}

APART static void note(const void *from, int bytes) {
    for (const unsigned char *byte = from; bytes--;) hash = hash * 16777619 ^ *byte++;
}

#define NOTE(value) { __typeof__(value) seen = value; note(&seen, sizeof seen); }

#define VECTORS(name, lane, lanes)                                                        \
    typedef lane name##_type __attribute__((vector_size(lanes * sizeof(lane))));          \
    typedef float name##_floats __attribute__((vector_size(lanes * 4)));                  \
    APART static void name(void) {                                                        \
        name##_type a, b;                                                                 \
        fill(&a, sizeof a), fill(&b, sizeof b);                                           \
        NOTE((a & 15) * (b & 7) - (lane)one) NOTE((a >> 2) + (b >> (a & 3 | 1)) ^ ~b)     \
        NOTE(a < b) NOTE((a & 3) != 1) NOTE(__builtin_elementwise_max(a, b))              \
        NOTE(__builtin_elementwise_add_sat(a, b)) NOTE(__builtin_elementwise_sub_sat(a, b)) \
        for (int i = 0; i < one + 1; i++) a[i] = b[one - i], b |= a;                      \
        NOTE(b) NOTE(__builtin_reduce_xor(a)) NOTE(__builtin_shufflevector(a, b, 1, lanes)) \
        if (lanes <= 8) { NOTE(a / (b & 7 | 1)) NOTE(__builtin_convertvector(a, name##_floats) * 0.5f) } \
        printf(#name " %x\n", hash);                                                      \
    }

VECTORS(bytes2, signed char, 2) VECTORS(bytes4, unsigned char, 4) VECTORS(bytes8, signed char, 8)
VECTORS(halves2, short, 2) VECTORS(halves4, unsigned short, 4) VECTORS(halves8, short, 8)
VECTORS(words2, int, 2) VECTORS(words4, unsigned, 4) VECTORS(longs2, long long, 2)
#ifdef __HVX__
VECTORS(bytes128, unsigned char, 128) VECTORS(halves64, short, 64) VECTORS(words32, int, 32)
#endif

typedef _BitInt(125) wide;

APART static wide scramble(wide a, unsigned _BitInt(70) b, _BitInt(5) c) { return a * b * c + (a >> one * 77); }

APART static void integers(void) {
    unsigned long long a, b, product;
    struct { long long low : 23, middle : 33; unsigned top : 7; } __attribute__((packed)) fields;
    fill(&a, sizeof a), fill(&b, sizeof b), fill(&fields, sizeof fields);
    wide result = scramble((wide)a << 50 | b, (unsigned _BitInt(70))b << 3, -3);
    NOTE((long long)result) NOTE((long long)(result >> 100))
    NOTE(__builtin_mul_overflow(a, b >> 60, &product)) NOTE(product)
    fields.middle += fields.low, fields.top ^= one;
    NOTE(fields.middle + fields.top + 0LL)
    _Complex float x = a % 100 + 2.0if, y = x * one - 1;
    NOTE(y)
    printf("integers %x\n", hash);
}

int main(void) {
    bytes2(), bytes4(), bytes8(), halves2(), halves4(), halves8(), words2(), words4(), longs2();
#ifdef __HVX__
    bytes128(), halves64(), words32();
#endif
    integers();
    return 0;
}
