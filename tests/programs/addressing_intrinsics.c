// Runs the intrinsics that take addresses: circular, bit-reversed, locked, cache, gather and scatter.
#include <hexagon_protos.h>
#include <hexagon_types.h>
#include <hvx_hexagon_protos.h>
#include <stdio.h>

static unsigned char buffer[65536] __attribute__((aligned(65536)));

static void report(const char *name, long long sum, void *end) {
    for (int i = 0; i < 1024; i++) sum = sum * 31 + buffer[i], buffer[i] = i * 37 + 11;
    printf("%s %llx %d\n", name, sum, (int)((unsigned char *)end - buffer));
}

// Runs a step 21 times on `p`, which starts inside the buffer.
#define REPEAT(start, step)                                      \
    {                                                            \
        void *p = buffer + start;                                \
        long long sum = 0;                                       \
        for (int i = 0; i < trips; i++) sum = sum * 3 + (step);  \
        report(#step, sum, p);                                   \
    }

#define LOADS(suffix, legacy, type)                                                                  \
    REPEAT(16, __builtin_HEXAGON_L2_loadr##suffix##_pci(&p, -3 * sizeof(type), 72, buffer + 8))      \
    REPEAT(16, __builtin_HEXAGON_L2_loadr##suffix##_pcr(&p, 5 << 17 | 72, buffer + 8))               \
    REPEAT(0, ({ type x; p = __builtin_brev_ld##legacy(p, &x, 1 << 8); x; }))                        \
    REPEAT(8, ({ type x; p = __builtin_circ_ld##legacy(p, &x, 5 << 24 | 72, 2 * sizeof(type)); x; }))

#define STORES(suffix, legacy, type)                                                                          \
    REPEAT(16, (__builtin_HEXAGON_S2_storer##suffix##_pci(&p, 3 * sizeof(type), 72, i * 70001, buffer + 8), 0)) \
    REPEAT(16, (__builtin_HEXAGON_S2_storer##suffix##_pcr(&p, 5 << 17 | 72, i * 70001, buffer + 8), 0))       \
    REPEAT(0, (p = __builtin_brev_st##legacy(p, i * 70001, 1 << 8), 0))                                       \
    REPEAT(8, (p = __builtin_circ_st##legacy(p, i * 70001, 5 << 24 | 72, 2 * sizeof(type)), 0))

#define ONCE(statement) statement, report(#statement, 0, buffer);

int main(void) {
    static volatile int count = 21;
    int trips = count;
    report("start", 0, buffer);
    LOADS(b, b, signed char) LOADS(ub, ub, unsigned char) LOADS(h, h, short) LOADS(uh, uh, unsigned short)
    LOADS(i, w, int) LOADS(d, d, long long)
    STORES(b, b, char) STORES(h, h, short) STORES(f, hhi, short) STORES(i, w, int) STORES(d, d, long long)

    // Two buffers at once.
    void *q = buffer + 200;
    REPEAT(0, Q6_R_memh_IM_circ(&p, 2, 10, buffer) * Q6_R_memub_IM_circ(&q, 1, 7, buffer + 200))

    ONCE(Q6_dccleana_A(buffer)) ONCE(Q6_dccleaninva_A(buffer)) ONCE(Q6_dcfetch_A(buffer)) ONCE(Q6_dcinva_A(buffer))
    ONCE(Q6_dczeroa_A(buffer + 64)) ONCE(Q6_l2fetch_AR(buffer, 0x010101)) ONCE(Q6_l2fetch_AP(buffer, 1))

    static short halves[64] __attribute__((aligned(128)));
    static int words[64] __attribute__((aligned(256)));
    for (int i = 0; i < 64; i++) halves[i] = i * 10 % 256, words[i] = i * 20 % 256;
    HVX_Vector *to = (HVX_Vector *)buffer + 4, h = *(HVX_Vector *)halves, w = *(HVX_Vector *)words;
    HVX_VectorPair ww = *(HVX_VectorPair *)words;
    HVX_VectorPred some = Q6_Q_vsetq_R(40);
    int base = (int)buffer;
    ONCE(Q6_vgather_ARMVh(to, base, 255, h)) ONCE(Q6_vgather_AQRMVh(to, some, base, 255, h))
    ONCE(Q6_vgather_ARMVw(to, base, 255, w)) ONCE(Q6_vgather_AQRMVw(to, some, base, 255, w))
    ONCE(Q6_vgather_ARMWw(to, base, 255, ww)) ONCE(Q6_vgather_AQRMWw(to, some, base, 255, ww))
    ONCE(Q6_vscatter_RMVhV(base, 255, h, w)) ONCE(Q6_vscatteracc_RMVhV(base, 255, h, w))
    ONCE(Q6_vscatter_RMVwV(base, 255, w, h)) ONCE(Q6_vscatteracc_RMVwV(base, 255, w, h))
    ONCE(Q6_vscatter_RMWwV(base, 255, ww, h)) ONCE(Q6_vscatteracc_RMWwV(base, 255, ww, h))
    ONCE(Q6_vscatter_QRMVhV(some, base, 255, h, w)) ONCE(Q6_vscatter_QRMVwV(some, base, 255, w, h))
    ONCE(Q6_vscatter_QRMWwV(some, base, 255, ww, h))
    return 0;
}
