// RUN: hexweave loops %s

void pulse(volatile int *port) {
  for (int i = 0; i < 3000; i++) *port = 1;
}
// check: cycles$(= +)1 for each source iteration
