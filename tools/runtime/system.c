// System calls, start-up and exit.

enum { SYS_OPENAT = 56, SYS_CLOSE = 57, SYS_LLSEEK = 62, SYS_READ = 63, SYS_WRITE = 64, SYS_EXIT = 93, SYS_MMAP = 222 };
enum { ABORTED = 134, MOST_EXIT_HANDLERS = 32 };

PUBLIC int errno;
static char **environment;
static void (*exit_handlers[MOST_EXIT_HANDLERS])(void);
static int exit_handler_count;

extern void (*const __init_array_start[])(void), (*const __init_array_end[])(void);
extern void (*const __fini_array_start[])(void), (*const __fini_array_end[])(void);
int main(int count, char **arguments, char **environment);

// Returns -1 and sets errno on failure.
static long system_call(long number, long a, long b, long c, long d, long e) {
  register long r0 __asm__("r0") = a, r1 __asm__("r1") = b, r2 __asm__("r2") = c, r3 __asm__("r3") = d;
  register long r4 __asm__("r4") = e, r5 __asm__("r5") = 0, r6 __asm__("r6") = number;
  __asm__ volatile("trap0(#1)" : "+r"(r0) : "r"(r1), "r"(r2), "r"(r3), "r"(r4), "r"(r5), "r"(r6) : "memory");
  long result = r0;
  if ((unsigned long)result < -4095ul) return result;
  errno = -result;
  return -1;
}

PUBLIC void _Exit(int status) {
  for (;;) system_call(SYS_EXIT, status, 0, 0, 0, 0);
}

PUBLIC void abort(void) {
  fflush(NULL);
  _Exit(ABORTED);
}

PUBLIC int atexit(void (*function)(void)) {
  if (exit_handler_count == MOST_EXIT_HANDLERS) return -1;
  exit_handlers[exit_handler_count++] = function;
  return 0;
}

PUBLIC void exit(int status) {
  while (exit_handler_count) exit_handlers[--exit_handler_count]();
  for (size_t i = __fini_array_end - __fini_array_start; i--;) __fini_array_start[i]();
  fflush(NULL);
  _Exit(status);
}

PUBLIC void __assert_fail(const char *condition, const char *file, int line, const char *function) {
  fprintf(stderr, "%s:%d: %s: assertion failed: %s\n", file, line, function, condition);
  abort();
}

PUBLIC char *getenv(const char *name) {
  size_t length = strlen(name);
  for (char **entry = environment; *entry; entry++)
    if (!strncmp(*entry, name, length) && (*entry)[length] == '=') return *entry + length + 1;
  return NULL;
}

// The ELF header, which the linker maps, leads to the image of the thread-local variables.
extern const uint32_t __ehdr_start[] __attribute__((weak));

// Thread-local variables end where the UGP register points.
static void start_thread_locals(void) {
  enum { PT_TLS = 7 };
  const struct segment { uint32_t type, offset, address, physical, file_size, size, flags, alignment; } *segments;
  if (!__ehdr_start) return;
  segments = (const void *)((const char *)__ehdr_start + __ehdr_start[7]);
  for (unsigned i = 0; i < (uint16_t)__ehdr_start[11]; i++) {
    const struct segment *segment = &segments[i];
    if (segment->type != PT_TLS) continue;
    size_t size = (segment->size + segment->alignment - 1) & -segment->alignment;
    char *block = memset(aligned_alloc(segment->alignment, size), 0, size);
    memcpy(block, (const void *)segment->address, segment->file_size);
    __asm__ volatile("ugp = %0" : : "r"(block + size) : "memory");
  }
}

// The kernel leaves the argument count, the arguments and the environment on the stack, just above this frame.
PUBLIC void _start(void) {
  long *stack = (long *)__builtin_frame_address(0) + 2;
  char **arguments = (char **)(stack + 1);
  environment = arguments + stack[0] + 1;
  start_thread_locals();
  size_t constructors = __init_array_end - __init_array_start;
  for (size_t i = 0; i < constructors; i++) __init_array_start[i]();
  exit(main(stack[0], arguments, environment));
}
