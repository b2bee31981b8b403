// Buffered files.

// The buffer holds either unread input, from `next` to `end`, or `pending` bytes of output.
struct __file {
  int descriptor;
  size_t next, end, pending;
  bool at_end, failed;
  FILE *next_open;
  uint8_t *buffer;
};

static uint8_t standard_buffers[3][BUFSIZ];
static FILE standard_files[3] = {
    {0, .buffer = standard_buffers[0], .next_open = &standard_files[1]},
    {1, .buffer = standard_buffers[1], .next_open = &standard_files[2]},
    {2, .buffer = standard_buffers[2]},
};
static FILE *open_files = standard_files;
FILE *const stdin = &standard_files[0], *const stdout = &standard_files[1], *const stderr = &standard_files[2];

PUBLIC FILE *fopen(const char *path, const char *mode) {
  enum { CURRENT_FOLDER = -100, WRITE_ONLY = 1, READ_WRITE = 2, CREATE = 0100, TRUNCATE = 01000, APPEND = 02000 };
  int flags = strchr(mode, '+') ? READ_WRITE : *mode == 'r' ? 0 : WRITE_ONLY;
  if (*mode != 'r') flags |= CREATE | (*mode == 'a' ? APPEND : TRUNCATE);
  FILE *file = malloc(sizeof(FILE) + BUFSIZ);
  int descriptor = file ? system_call(SYS_OPENAT, CURRENT_FOLDER, (long)path, flags, 0666, 0) : -1;
  if (descriptor < 0) return free(file), NULL;
  *file = (FILE){descriptor, .buffer = (uint8_t *)(file + 1), .next_open = open_files};
  return open_files = file;
}

PUBLIC int fflush(FILE *file) {
  int outcome = 0;
  if (!file) {
    for (file = open_files; file; file = file->next_open) outcome |= fflush(file);
    return outcome;
  }
  for (size_t done = 0; done < file->pending && !outcome;) {
    long written = system_call(SYS_WRITE, file->descriptor, (long)(file->buffer + done), file->pending - done, 0, 0);
    if (written < 0) file->failed = true, outcome = EOF;
    done += written;
  }
  file->pending = 0;
  return outcome;
}

PUBLIC int fclose(FILE *file) {
  int outcome = fflush(file) | system_call(SYS_CLOSE, file->descriptor, 0, 0, 0, 0);
  FILE **link = &open_files;
  while (*link != file) link = &(*link)->next_open;
  *link = file->next_open;
  if (file != stdin && file != stdout && file != stderr) free(file);
  return outcome;
}

static long seek(FILE *file, int64_t offset, int origin) {
  int64_t position;
  if (fflush(file)) return -1;
  if (origin == SEEK_CUR) offset -= file->end - file->next;
  if (system_call(SYS_LLSEEK, file->descriptor, offset >> 32, offset, (long)&position, origin)) return -1;
  file->next = file->end = 0;
  return position;
}

PUBLIC int fseek(FILE *file, long offset, int origin) {
  file->at_end = false;
  return seek(file, offset, origin) < 0 ? -1 : 0;
}

PUBLIC long ftell(FILE *file) { return seek(file, 0, SEEK_CUR); }
PUBLIC void rewind(FILE *file) { file->failed = fseek(file, 0, SEEK_SET); }
PUBLIC int feof(FILE *file) { return file->at_end; }
PUBLIC int ferror(FILE *file) { return file->failed; }

PUBLIC int fgetc(FILE *file) {
  if (file->next == file->end) {
    // A prompt must show before the program waits for its answer.
    fflush(file == stdin ? stdout : file);
    long count = file->descriptor < 0 ? 0 : system_call(SYS_READ, file->descriptor, (long)file->buffer, BUFSIZ, 0, 0);
    file->at_end = count == 0;
    file->failed |= count < 0;
    if (count <= 0) return EOF;
    file->next = 0;
    file->end = count;
  }
  return file->buffer[file->next++];
}

PUBLIC int getc(FILE *file) { return fgetc(file); }
PUBLIC int getchar(void) { return fgetc(stdin); }

PUBLIC int ungetc(int c, FILE *file) {
  if (c == EOF || (file->next == 0 && file->end > 0)) return EOF;
  if (file->next == 0) file->next = file->end = 1;
  // sscanf reads a constant string in place, and only puts back what it read.
  if (file->buffer[--file->next] != (uint8_t)c) file->buffer[file->next] = c;
  file->at_end = false;
  return (uint8_t)c;
}

PUBLIC size_t fread(void *to, size_t size, size_t count, FILE *file) {
  size_t done = 0;
  for (int c; done < size * count && (c = fgetc(file)) != EOF;) ((uint8_t *)to)[done++] = c;
  return size ? done / size : 0;
}

PUBLIC char *fgets(char *line, int size, FILE *file) {
  int length = 0;
  for (int c = 0; length < size - 1 && c != '\n' && (c = fgetc(file)) != EOF;) line[length++] = c;
  if (length == 0 && size != 1) return NULL;
  line[length] = 0;
  return line;
}

static void buffer_byte(FILE *file, uint8_t byte) {
  if (file->pending == BUFSIZ) fflush(file);
  file->buffer[file->pending++] = byte;
}

// Standard output goes out by lines and standard error at once, so that a crash loses little.
static bool finish_output(FILE *file) {
  if (file == stderr || (file == stdout && file->pending && file->buffer[file->pending - 1] == '\n')) fflush(file);
  return !file->failed;
}

PUBLIC size_t fwrite(const void *from, size_t size, size_t count, FILE *file) {
  for (size_t i = 0; i < size * count; i++) buffer_byte(file, ((const uint8_t *)from)[i]);
  return finish_output(file) && size ? count : 0;
}

PUBLIC int fputc(int c, FILE *file) {
  buffer_byte(file, c);
  return finish_output(file) ? (uint8_t)c : EOF;
}

PUBLIC int putc(int c, FILE *file) { return fputc(c, file); }
PUBLIC int putchar(int c) { return fputc(c, stdout); }
PUBLIC int fputs(const char *text, FILE *file) { return fwrite(text, 1, strlen(text), file) == strlen(text) ? 0 : EOF; }
PUBLIC int puts(const char *text) { return fputs(text, stdout) == EOF ? EOF : putchar('\n'); }

PUBLIC void perror(const char *prefix) {
  if (prefix && *prefix) fprintf(stderr, "%s: ", prefix);
  fprintf(stderr, errno == ENOENT ? "No such file or directory\n" : "error %d\n", errno);
}
