// The C library of `hexweave run`: what a kernel's test program needs, on Linux system calls.
// It is one translation unit, and every function is weak, so that a program may define its own.
#include <assert.h>
#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PUBLIC __attribute__((weak))

#include "system.c"

#include "arithmetic.c"
#include "files.c"
#include "format.c"
#include "heap.c"
#include "math.c"
#include "scan.c"
#include "string.c"
