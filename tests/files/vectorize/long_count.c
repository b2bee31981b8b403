// The inner count may reach 2^32, which must not read as a bound of 0 trips.
// RUN: hexweave run %s
// check: cleared 484

#include <stdint.h>
#include <stdio.h>

__attribute__((noinline)) void clear_columns(int16_t *a, int n, int m) {
#pragma unroll_and_jam(8)
  for (int i = 0; i < n; i++) {
    int16_t *at = a + i;
    for (int j = 0; j < m - i; j++, at += n) *at = 0;
  }
}

_Alignas(128) int16_t matrix[64 * 8];
volatile int columns = 8, rows = 64;

int main(void) {
  int cleared = 0;
  for (int i = 0; i < 64 * 8; i++) matrix[i] = 1;
  clear_columns(matrix, columns, rows);
  for (int i = 0; i < 64 * 8; i++) cleared += !matrix[i];
  printf("cleared %d\n", cleared);
}
