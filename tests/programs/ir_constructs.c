// The constructs and builtins that the reader of LLVM IR rewrites. clang 14 compiles it too.
#include <stdarg.h>
#include <stdio.h>

#define KEEP __attribute__((noinline))
#define COUNT(array) (int)(sizeof array / sizeof *array)

struct node {
    struct node *next;
    int (*visit)(struct node);
    short grid[2][3];
    struct __attribute__((packed)) { char tag; long long wide : 41; int narrow : 9; } bits;
    union { float real; char text[6]; } either;
};

static KEEP int visit(struct node node) { return node.grid[1][2] + (int)(node.bits.wide >> 20) + node.bits.narrow; }

struct node ring[2] = {
    {&ring[1], visit, {{1, 2, 3}, {4, 5, 6}}, {'a', -123456789012, -200}, {.real = 0.1f}},
    {ring, visit, {{0}, {[2] = -9}}, {0}, {.text = "q\"\\\n"}},
};
short *const inside = &ring[0].grid[1][1];
unsigned long past = (unsigned long)&ring[1] + 4;
extern struct node other_name[2] __attribute__((alias("ring")));

volatile long long integers[] = {0, 1, -1, 127, 128, 46341, 0x7fffffff, -0x80000000LL, 0x100000000, 1ULL << 63, ~0ULL >> 1};
volatile double reals[] = {0.0, -0.0, 1.5, -2.5, 1e-40, -1e-310, 3e38, __builtin_inf(), -__builtin_inf(), __builtin_nan("")};

static unsigned hash;
static KEEP void note(unsigned long long number) { hash = hash * 1000003 + (unsigned)number + (unsigned)(number >> 32) * 7; }

static void report(const char *topic) {
    printf("%s %x\n", topic, hash);
    hash = 0;
}

#define OVERFLOW(name, type)                                \
    static KEEP void name(type a, type b) {                 \
        type result;                                        \
        note(__builtin_add_overflow(a, b, &result)), note(result); \
        note(__builtin_sub_overflow(a, b, &result)), note(result); \
        note(__builtin_mul_overflow(a, b, &result)), note(result); \
        note((a > b) - (a < b));                            \
    }
OVERFLOW(overflow_i8, signed char)
OVERFLOW(overflow_i32, int)
OVERFLOW(overflow_u32, unsigned)
OVERFLOW(overflow_u64, unsigned long long)

#define CLASSIFY(name, type, copysign)                                                     \
    static KEEP void name(type x, type y) {                                                \
        note(__builtin_fpclassify(0, 1, 2, 3, 4, x));                                      \
        note(!!__builtin_isnormal(x) + 2 * !!__builtin_isfinite(x) + 4 * !!__builtin_isnan(x)); \
        note(__builtin_isinf_sign(x));                                                     \
        note(x == x && y == y && copysign(x, y) < 0);                                      \
    }
CLASSIFY(classify_float, float, __builtin_copysignf)
CLASSIFY(classify_double, double, __builtin_copysign)

static KEEP int threaded(const unsigned char *code) {
    static const void *const labels[] = {&&add, &&twice, &&stop};
    int total = 0;
    goto *labels[*code++];
add:
    total += *code++;
    goto *labels[*code++];
twice:
    total *= 2;
    goto *labels[*code++];
stop:
    return total;
}

static KEEP int choose(int key, int other) {
    switch (key) {
    case -1: case 1: case 128: return other;
    case 127: return ring[1].grid[1][other & 1];
    case 0: other *= 3; // Falls through.
    default: return __builtin_expect(other > 5, 0) ? *inside : other + 1;
    }
}

static KEEP long long sum(int count, ...) {
    va_list list;
    va_start(list, count);
    long long total = 0;
    while (count--) total += va_arg(list, int);
    va_end(list);
    return total;
}

typedef short quad __attribute__((vector_size(8)));
static KEEP quad mix(quad a, int lane) { return __builtin_shufflevector(a, (quad){9, -8, 7, 6}, 5, 0, 3, 6) + a[lane & 3]; }

int main(void) {
    for (int i = 0; i < COUNT(integers); i++)
        for (int j = 0; j < COUNT(integers); j++) {
            long long a = integers[i], b = integers[j];
            overflow_i8(a, b), overflow_i32(a, b), overflow_u32(a, b), overflow_u64(a, b);
            note(choose(a, b & 15));
        }
    report("integers");
    for (int i = 0; i < COUNT(reals); i++)
        for (int j = 0; j < COUNT(reals); j++) classify_float(reals[i], reals[j]), classify_double(reals[i], reals[j]);
    report("floats");
    for (struct node *node = other_name; node < other_name + 2; node++) {
        note(node->visit(*node->next));
        for (int i = 0; i < 4; i++) note(node->either.text[i]);
    }
    note(past - (unsigned long)ring);
    report("data");
    note(threaded((const unsigned char[]){0, 5, 1, 0, 200, 1, 2}));
    note(sum(3, 1, -20, (int)integers[5]));
    note((unsigned long long)mix((quad){1, 2, 3, 4}, integers[1]));
    int shared = integers[3], expected = 127;
    note(__atomic_compare_exchange_n(&shared, &expected, 9, 0, __ATOMIC_SEQ_CST, __ATOMIC_RELAXED));
    note(__atomic_fetch_add(&shared, 4, __ATOMIC_ACQ_REL)), note(shared);
    report("control");
    return 0;
}
