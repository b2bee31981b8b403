// RUN: hexweave opt %s --stop-after clean-machine -O0 -o %t.mir && hexweave loops %t.mir --json

void fill(volatile int *v) {
#pragma clang loop unroll(disable)
  for (int i = 3; i != 300; i += 3) *v = i;
}
// check: "function": "fill",
// check: "depth": 1,
// check: "recurrence": "{3,+,3}"
// check: "trip_count": "99",
// check: "hardware_loop": "loop0",
