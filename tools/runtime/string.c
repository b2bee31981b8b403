// <string.h>, and the parts of <stdlib.h> that need no system call.

typedef uint64_t __attribute__((may_alias)) word;

static void copy_forwards(uint8_t *to, const uint8_t *from, size_t size) {
  if (((uintptr_t)to | (uintptr_t)from) % sizeof(word) == 0)
    for (; size >= sizeof(word); size -= sizeof(word), to += sizeof(word), from += sizeof(word))
      *(word *)to = *(const word *)from;
  while (size--) *to++ = *from++;
}

PUBLIC void *memcpy(void *restrict to, const void *restrict from, size_t size) {
  copy_forwards(to, from, size);
  return to;
}

PUBLIC void __hexagon_memcpy_likely_aligned_min32bytes_mult8bytes(void *to, const void *from, size_t size) {
  copy_forwards(to, from, size);
}

PUBLIC void *memmove(void *to, const void *from, size_t size) {
  if ((uintptr_t)to - (uintptr_t)from >= size) copy_forwards(to, from, size);
  else while (size--) ((uint8_t *)to)[size] = ((const uint8_t *)from)[size];
  return to;
}

PUBLIC void *memset(void *to, int byte, size_t size) {
  uint8_t *p = to;
  if ((uintptr_t)p % sizeof(word) == 0)
    for (; size >= sizeof(word); size -= sizeof(word), p += sizeof(word))
      *(word *)p = (uint8_t)byte * 0x0101010101010101u;
  while (size--) *p++ = byte;
  return to;
}

PUBLIC int memcmp(const void *a, const void *b, size_t size) {
  for (const uint8_t *p = a, *q = b; size--; p++, q++)
    if (*p != *q) return *p - *q;
  return 0;
}

// clang turns `memcmp(...) == 0` into this.
PUBLIC int bcmp(const void *a, const void *b, size_t size) { return memcmp(a, b, size); }

PUBLIC void *memchr(const void *bytes, int byte, size_t size) {
  for (const uint8_t *p = bytes; size--; p++)
    if (*p == (uint8_t)byte) return (void *)p;
  return NULL;
}

PUBLIC size_t strnlen(const char *text, size_t most) {
  size_t length = 0;
  while (length < most && text[length]) length++;
  return length;
}

PUBLIC size_t strlen(const char *text) { return strnlen(text, SIZE_MAX); }

PUBLIC int strncmp(const char *a, const char *b, size_t most) {
  for (; most && *a && *a == *b; most--) a++, b++;
  return most ? (uint8_t)*a - (uint8_t)*b : 0;
}

PUBLIC int strcmp(const char *a, const char *b) { return strncmp(a, b, SIZE_MAX); }

PUBLIC char *stpcpy(char *to, const char *from) {
  while ((*to = *from++)) to++;
  return to;
}

PUBLIC char *strcpy(char *to, const char *from) { return memcpy(to, from, strlen(from) + 1); }

PUBLIC char *strncpy(char *to, const char *from, size_t size) {
  return memcpy(memset(to, 0, size), from, strnlen(from, size));
}

PUBLIC char *strncat(char *to, const char *from, size_t most) {
  size_t length = strnlen(from, most);
  ((char *)memcpy(to + strlen(to), from, length))[length] = 0;
  return to;
}

PUBLIC char *strcat(char *to, const char *from) { return strncat(to, from, SIZE_MAX); }
PUBLIC char *strchr(const char *text, int c) { return memchr(text, c, strlen(text) + 1); }

PUBLIC char *strrchr(const char *text, int c) {
  for (size_t i = strlen(text) + 1; i--;)
    if (text[i] == (char)c) return (char *)text + i;
  return NULL;
}

PUBLIC char *strstr(const char *text, const char *part) {
  for (size_t length = strlen(part); strncmp(text, part, length); text++)
    if (!*text) return NULL;
  return (char *)text;
}

static size_t span(const char *text, const char *set, bool inside) {
  size_t length = 0;
  while (text[length] && (strchr(set, text[length]) != NULL) == inside) length++;
  return length;
}

PUBLIC size_t strspn(const char *text, const char *accepted) { return span(text, accepted, true); }
PUBLIC size_t strcspn(const char *text, const char *rejected) { return span(text, rejected, false); }

PUBLIC char *strtok(char *text, const char *separators) {
  static char *rest = "";
  char *token = text ? text : rest;
  token += strspn(token, separators);
  rest = token + strcspn(token, separators);
  if (*rest) *rest++ = 0;
  return *token ? token : NULL;
}

PUBLIC char *strdup(const char *text) {
  char *copy = malloc(strlen(text) + 1);
  return copy ? strcpy(copy, text) : NULL;
}

PUBLIC int abs(int value) { return value < 0 ? -value : value; }
PUBLIC long labs(long value) { return value < 0 ? -value : value; }
PUBLIC long long llabs(long long value) { return value < 0 ? -value : value; }

static uint64_t random_state = 1;
PUBLIC void srand(unsigned seed) { random_state = seed; }
PUBLIC int rand(void) { return (random_state = random_state * 6364136223846793005u + 1442695040888963407u) >> 33; }

static void swap_bytes(char *a, char *b, size_t size) {
  while (size--) {
    char held = *a;
    *a++ = *b;
    *b++ = held;
  }
}

// Heapsort.
PUBLIC void qsort(void *elements, size_t count, size_t size, int (*compare)(const void *, const void *)) {
  char *heap = elements;
  for (size_t unsifted = count / 2; count > 1;) {
    if (unsifted) unsifted--;
    else swap_bytes(heap, heap + --count * size, size);
    for (size_t parent = unsifted, child; (child = 2 * parent + 1) < count; parent = child) {
      if (child + 1 < count && compare(heap + child * size, heap + (child + 1) * size) < 0) child++;
      if (compare(heap + parent * size, heap + child * size) >= 0) break;
      swap_bytes(heap + parent * size, heap + child * size, size);
    }
  }
}
