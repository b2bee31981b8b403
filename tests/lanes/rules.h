// Each rule is a function over two arrays `a` and `b`, an output `o`, a length `n`, a scalar `u` and a result `r`.
// The driver includes rules.c a second time, to list them.
#pragma once
#include <stdint.h>

typedef int8_t s8;
typedef uint8_t u8;
typedef int16_t s16;
typedef uint16_t u16;
typedef int32_t s32;
typedef uint32_t u32;
typedef int64_t s64;
typedef uint64_t u64;

#define MIN(x, y) ((x) < (y) ? (x) : (y))
#define MAX(x, y) ((x) > (y) ? (x) : (y))
#define ABS(x) ((x) < 0 ? -(x) : (x))
#define CLAMP(x, low, high) ((x) < (low) ? (low) : (x) > (high) ? (high) : (x))
#define FOR for (int i = 0; i < n; i++)

// `pairs` and `hvx` are text that the function's assembly must hold. The sizes count elements.
#ifndef NEST
#define NEST(name, pairs, hvx, O, o_size, A, a_size, B, b_size, ...) \
  s64 name(O *restrict o, const A *restrict a, const B *restrict b, int n, int u) { \
    s64 r = 0; \
    __VA_ARGS__; \
    return r; \
  }
#endif

// `o[i]` is a function of `x = a[i]` and `y = b[i]`.
#define MAP(name, pairs, hvx, O, A, B, ...) \
  NEST(name, pairs, hvx, O, n, A, n, B, n, FOR { A x = a[i]; B y = b[i]; o[i] = (O)(__VA_ARGS__); })

// `t`, of type T, runs over all `x = a[i]` and `y = b[i]`.
#define FOLD(name, pairs, hvx, T, start, A, B, ...) \
  NEST(name, pairs, hvx, u8, 0, A, n, B, n, T t = start; FOR { A x = a[i]; B y = b[i]; __VA_ARGS__; } r = t)
