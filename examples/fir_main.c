// Smooths a sawtooth with fir.c, and prints a summary of the result.
#include <stdint.h>
#include <stdio.h>

void fir(int16_t *restrict y, const int16_t *restrict x, const int16_t *restrict h, int n, int taps);

enum { SAMPLES = 4096, TAPS = 32 };
static int16_t x[SAMPLES + TAPS], y[SAMPLES], h[TAPS];

int main(void) {
  for (int i = 0; i < SAMPLES + TAPS; i++) x[i] = (int16_t)(i * 700);
  for (int k = 0; k < TAPS; k++) h[k] = 32768 / TAPS;
  fir(y, x, h, SAMPLES, TAPS);
  long long energy = 0;
  for (int i = 0; i < SAMPLES; i++) energy += y[i] * y[i];
  printf("energy %lld, mean %.2f\n", energy, (double)energy / SAMPLES);
  return 0;
}
