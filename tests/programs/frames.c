// Stack frames, switches, computed jumps, atomics, thread-local storage and inline assembly.
#include <stdio.h>
#include <string.h>

#define APART __attribute__((noinline))

unsigned hash;
static volatile int three = 3;

APART void note(const void *from, int bytes, int align) {
    hash += (unsigned)from % align;
    for (const unsigned char *byte = from; bytes--;) hash = hash * 16777619 ^ *byte++;
}

APART int many(int a, int b, int c, int d, int e, int f, int g, long long h) { return a + b * c - d + e * f + g + (h >> 31); }

APART void large(int n) {
    int near[3] = {1, 2, 3}, far[20000];
    for (int i = 0; i < 20000; i++) far[i] = i * n;
    far[19999] = 5, far[7] = many(1, 2, 3, 4, 5, 6, n, 1LL << 40);
    note(far, sizeof far, 4), note(near, sizeof near, 4);
}

APART int large_leaf(int n, int b, int c, int d, int e, int f, int on_stack) {
    volatile short far[9000];
    far[8999] = 7, far[n] = on_stack;
    return far[8999] + far[3];
}

APART void over_aligned(int n, int b, int c, int d, int e, int f, int on_stack) {
    _Alignas(256) char first[5];
    _Alignas(32) int second = on_stack;
    memset(first, n, sizeof first);
    note(first, sizeof first, 256), note(&second, 4, 32);
}

APART void dynamic(int n, int b, int c, int d, int e, int f, int on_stack) {
    _Alignas(64) int fixed[2] = {n, on_stack};
    char *kept = __builtin_alloca_with_align(n, 1024);
    memset(kept, 9, n);
    for (int i = 1; i < 5; i++) {
        short row[n * i];
        for (int j = 0; j < n * i; j++) row[j] = many(i, j, 3, 4, 5, 6, 7, 8);
        note(row, sizeof row, 8);
    }
    note(fixed, sizeof fixed, 64), note(kept, n, 128);
}

#ifdef __HVX__
typedef int vector __attribute__((vector_size(128)));

// The vectors outlive a call, so they spill, here under a moving stack pointer or far from it.
#define SPILLING(name, length)                                               \
    APART void name(int n) {                                                 \
        static vector from[12] = {{1, 2}, {3}, {4, 5, 6}}, to[12];           \
        char row[length];                                                    \
        vector v[12];                                                        \
        _Pragma("unroll") for (int i = 0; i < 12; i++) v[i] = ((volatile vector *)from)[i]; \
        memset(row, n, sizeof row), note(row, sizeof row, 1);                \
        _Pragma("unroll") for (int i = 0; i < 12; i++) ((volatile vector *)to)[i] = v[i];   \
        note(to, sizeof to, 128);                                            \
    }
SPILLING(spill_dynamic, n)
SPILLING(spill_fixed, 100)
#endif

APART int switches(long long n) {
    int result = 0;
    switch ((int)n) {
    case -2: result = three; break;
    case 0: result = three * 2;
    case 1: result += 7; break;
    case 3 ... 5: note("a", 1, 1); break;
    case 6: return three;
    case 8: result = three << 4; break;
    case 1000: case 100000: result = -three; break;
    }
    switch ((unsigned char)n) {
    case ' ': case '\t': case '\n': case '\r': case 30: result += three; break;
    case 200: case 255: result ^= three; break;
    }
    switch (n * 0x100000001) {
    case 0x100000001: case -0x100000001: return result * three;
    case 0x700000007: return result - three;
    }
    return result;
}

APART int interpret(const char *code) {
    static void *const steps[] = {&&stop, &&add, &&twice};
    int value = 1;
    if (three > 3) goto add;
    goto *steps[*code++];
add:
    value += three;
    goto *steps[*code++];
twice:
    value *= 2;
    if (value == 8) goto add;
    goto *steps[*code++];
stop:
    return value;
}

#define ATOMICS(type)                                                                  \
    {                                                                                  \
        static type cells[4] = {1, 2, 3, 4};                                           \
        type *cell = cells + three, expected = 5, seen[] = {                           \
            __atomic_fetch_add(cell, 200, 5), __atomic_fetch_nand(cell - 1, 6, 2),     \
            __atomic_exchange_n(cell - 2, -7, 0), __atomic_fetch_max(cell - 2, 9, 5),  \
            __atomic_compare_exchange_n(cells, &expected, 8, 0, 5, 5), expected,       \
            __atomic_compare_exchange_n(cells, &expected, -8, 0, 5, 5),                \
            __atomic_load_n(cells, 2)};                                                \
        __atomic_store_n(cell, *cell + 1, 5), __atomic_thread_fence(5);                \
        note(cells, sizeof cells, 1), note(seen, sizeof seen, 1);                      \
    }

APART void atomics(void) { ATOMICS(signed char) ATOMICS(unsigned short) ATOMICS(int) ATOMICS(long long) }

APART void assembly(int n) {
    int sum, early, memory = 7, stored;
    long long pair = 0x100000002;
    register int named __asm__("r7") = n;
    __asm__("%0 = add(%1,#%2)" : "=r"(sum) : "r"(n), "i"(40));
    __asm__("%0 = #5\n%0 += mpyi(%2,%2)\n%1 = asl(%1,#4)" : "=&r"(early), "+r"(pair) : "r"(sum));
    __asm__ volatile("r16 = memw(%1)\n{ p0 = cmp.eq(r16,#7); if (p0.new) r16 = add(r16,r7) }\nmemw(%0) = r16"
                     : "=m"(stored) : "m"(memory), "r"(named) : "r16", "p0", "memory");
    __asm__("%0 = add(%H1,%L1)" : "=r"(memory) : "r"(pair));
    int *step = &sum;
    __asm__("%0 = memw(%1++%2)" : "=r"(early), "+r"(step) : "a"(8), "m"(sum));
    int all[] = {sum, early, memory, stored, pair >> 32, step - &sum};
    note(all, sizeof all, 4);
}

#ifndef __PIC__
__thread int own;
static __thread short row[5];

APART void thread_local_storage(int n) { own += n, row[n] = own, note(row, sizeof row, 2); }
#endif

// `setjmp` and `longjmp`, under names of their own.
__attribute__((returns_twice)) int save_place(long long *place);
_Noreturn void go_back(long long *place);
#define EACH_PAIR(step) step(0, "r17:16") step(8, "r19:18") step(16, "r21:20") step(24, "r23:22") \
    step(32, "r25:24") step(40, "r27:26") step(48, "r29:28") step(56, "r31:30")
#define SAVE(offset, pair) "memd(r0+#" #offset ") = " pair "\n"
#define RESTORE(offset, pair) pair " = memd(r0+#" #offset ")\n"
__asm__(".text\n.p2align 2\n.globl save_place\n.globl go_back\nsave_place:\n" EACH_PAIR(SAVE) "r0 = #0\njumpr r31\n"
        "go_back:\n" EACH_PAIR(RESTORE) "r0 = #1\njumpr r31\n");

#define TWENTY(step) step(0) step(1) step(2) step(3) step(4) step(5) step(6) step(7) step(8) step(9) \
    step(10) step(11) step(12) step(13) step(14) step(15) step(16) step(17) step(18) step(19)
#define EARLY(n) int early##n = three + n;
#define LATE(n) int late##n = three * n;
#define USE_EARLY(n) hash = hash * 5 + early##n;
#define USE_LATE(n) hash = hash * 7 + late##n;

// The early values are dead on the path that spills the late ones.
APART void returns_twice(void) {
    static long long place[8];
    TWENTY(EARLY)
    if (!save_place(place)) {
        TWENTY(LATE)
        note("a", 1, 1);
        TWENTY(USE_LATE)
        go_back(place);
    }
    TWENTY(USE_EARLY)
}

APART int returns_inside(void *caller) { return (char *)__builtin_return_address(0) > (char *)caller && __builtin_frame_address(0); }

#define SHOW(call) call, printf("%s %x\n", #call, hash)

int main(void) {
    SHOW(large(three));
    SHOW(hash += large_leaf(three, 0, 0, 0, 0, 0, 77));
    SHOW(over_aligned(three, 0, 0, 0, 0, 0, 77));
    SHOW(dynamic(three, 0, 0, 0, 0, 0, 77));
#ifdef __HVX__
    SHOW(spill_dynamic(three));
    SHOW(spill_fixed(three));
#endif
    for (int n = -4; n < 1003; n++) hash = hash * 3 + switches(n);
    SHOW(hash += switches(100000));
    SHOW(hash += interpret("\1\2\2\1"));
    SHOW(atomics());
    SHOW(returns_twice());
    SHOW(assembly(three));
    SHOW(hash += returns_inside(main));
#ifndef __PIC__
    static long long block[16];
    __asm__ volatile("ugp = %0" : : "r"(block + 16) : "memory");
    SHOW(thread_local_storage(three));
    SHOW(hash += __builtin_thread_pointer() == block + 16);
#endif
    return 0;
}
