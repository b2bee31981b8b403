// Blocks come in powers of two, and a freed block waits for the next request of its size.

enum { LEAST_ALIGNMENT = 8, ARENA_BYTES = 1 << 20 };

// Stands just before the address that the program gets.
struct header { void **block; unsigned size_class; };

static void **free_blocks[32];
static char *arena;
static size_t arena_left;

static void **take_block(unsigned size_class) {
  enum { READ_WRITE = 3, PRIVATE_ANONYMOUS = 0x22 };
  void **block = free_blocks[size_class];
  size_t size = 1u << size_class;
  if (block) {
    free_blocks[size_class] = *block;
    return block;
  }
  if (size > arena_left) {
    size_t wanted = size > ARENA_BYTES ? size : ARENA_BYTES;
    long mapped = system_call(SYS_MMAP, 0, wanted, READ_WRITE, PRIVATE_ANONYMOUS, -1);
    if (mapped == -1) return NULL;
    arena = (char *)mapped;
    arena_left = wanted;
  }
  return (void **)(arena + (arena_left -= size));
}

PUBLIC void *aligned_alloc(size_t alignment, size_t size) {
  if (alignment < LEAST_ALIGNMENT) alignment = LEAST_ALIGNMENT;
  if ((uint64_t)size + alignment > 1u << 30) return errno = ENOMEM, NULL;
  unsigned size_class = 32 - __builtin_clz(size + alignment - 1);
  void **block = take_block(size_class);
  if (!block) return NULL;
  struct header *start = (struct header *)(((uintptr_t)block + alignment) & -alignment);
  start[-1] = (struct header){block, size_class};
  return start;
}

PUBLIC void *malloc(size_t size) { return aligned_alloc(LEAST_ALIGNMENT, size); }

PUBLIC int posix_memalign(void **block, size_t alignment, size_t size) {
  return (*block = aligned_alloc(alignment, size)) ? 0 : ENOMEM;
}

PUBLIC void free(void *start) {
  if (!start) return;
  struct header header = ((struct header *)start)[-1];
  *header.block = free_blocks[header.size_class];
  free_blocks[header.size_class] = header.block;
}

PUBLIC void *calloc(size_t count, size_t size) {
  void *start = malloc((uint64_t)count * size > SIZE_MAX ? SIZE_MAX : count * size);
  return start ? memset(start, 0, count * size) : NULL;
}

PUBLIC void *realloc(void *start, size_t size) {
  if (!start) return malloc(size);
  struct header header = ((struct header *)start)[-1];
  size_t room = (char *)header.block + (1u << header.size_class) - (char *)start;
  if (size <= room) return start;
  void *moved = malloc(size);
  if (!moved) return NULL;
  memcpy(moved, start, room);
  free(start);
  return moved;
}
