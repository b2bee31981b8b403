// Prints the same under hexweave's runtime as under the host's C library.
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static uint64_t state = 88172645463325252u;
static _Thread_local int per_thread = 41;
static int constructed;

__attribute__((constructor)) static void construct(void) { constructed = 7; }
static void say_goodbye(void) { puts("goodbye"); }
static int compare(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }

static uint64_t draw(void) {
  state ^= state << 13;
  state ^= state >> 7;
  return state ^= state << 17;
}

static double any_double(void) {
  uint64_t bits = draw() >> (draw() % 4 ? 0 : 12);
  double value;
  memcpy(&value, &bits, sizeof value);
  return isfinite(value) ? value : 1;
}

#ifdef __hexagon__
double __hexagon_adddf3(double, double), __hexagon_muldf3(double, double);
#define ADD __hexagon_adddf3
#define MULTIPLY __hexagon_muldf3
#else
#define ADD(a, b) ((a) + (b))
#define MULTIPLY(a, b) ((a) * (b))
#endif

static void arithmetic(void) {
  for (int i = 0; i < 100; i++) {
    int64_t a = (int64_t)draw() >> draw() % 64, b = (int64_t)draw() >> draw() % 64 | 2;
    printf("%" PRId64 " %" PRId64 " %" PRIu64 " %d %u\n", a / b, a % b, (uint64_t)a / b, (int)a / (int)b,
           (unsigned)a % (unsigned)b);
    double x = any_double(), y = any_double(), p = a, q = b;
    printf("%.17g %.17g %.17g %.17g %.17g ", x / y, sqrt(fabs(x)), ADD(x, y), MULTIPLY(x, y), fmod(p, q));
    printf("%.17g %.17g %.9g %.9g\n", ADD(p, q), MULTIPLY(p, q), (float)p / (float)q, sqrtf(fabsf((float)p)));
  }
  for (volatile double x = -7.25; x < 8; x += 0.75)
    printf("%g %g %g %g %.11f %.11f %.11g %.11f %.11f %.11g %.11f %.11f\n", floor(x), ceil(x), round(x), rint(x), sin(x),
           cos(x), exp(x), log(x + 8), atan2(x, x - 3), pow(x + 8, x), tanh(x), acos(x / 8));
}

static void formats(void) {
  printf("[%5d] [%-5d] [%05d] [%+d] [% d] [%.3d] [%.0d] [%*d]\n", 42, 42, -42, 42, 42, 7, 0, -4, 1);
  printf("[%#x] [%#o] [%08X] [%hhd] [%hu] [%lld] [%zu] [%%]\n", 255, 8, 0xbeef, 200, 70000, -(1ll << 62), sizeof(int));
  printf("[%s] [%8s] [%-8s] [%.2s] [%c]\n", "text", "text", "text", "text", 'c');
  const double values[] = {0, -0.0, 0.5, 1.5, 2.5, 0.125, 9.9999999, 1e-5, 123456789.0, 1e21, 5e-324, INFINITY};
  for (unsigned i = 0; i < sizeof values / sizeof *values; i++) {
    double x = values[i];
    printf("%f %.0f %.2f %10.3e %g %#g %-+12.4G| %012.3f\n", x, x, x, x, x, x, x, x);
  }
  char text[8], word[8];
  int length = snprintf(text, sizeof text, "%d", 1234567890), first, second;
  double real;
  int fields = sscanf(" -12,0x1f word 2.5e3", "%d,%i %7s %lf", &first, &second, word, &real);
  printf("%d %s %d %d %d %s %g %d\n", length, text, fields, first, second, word, real, sscanf("", "%d", &first));
  printf("%lld %lld %.17g\n", strtoll("-0x10", NULL, 0), strtoll("99999999999999999999", NULL, 10), atof("0.1"));
}

static void memory(void) {
  int *values = NULL;
  for (int i = 0; i < 300; i++) (values = realloc(values, (i + 1) * sizeof *values))[i] = draw() % 1000;
  qsort(values, 300, sizeof *values, compare);
  for (int i = 0; i < 300; i += 13) printf("%d ", values[i]);
  free(values);
  char *text = strdup("one, two,three");
  printf("%s %s %d ", strstr(text, "two"), strrchr(text, ','), (int)((uintptr_t)aligned_alloc(128, 256) % 128));
  for (char *token = strtok(text, ", "); token; token = strtok(NULL, ", ")) puts(token);
}

static void files(const char *path) {
  char line[32];
  FILE *file = fopen(path, "w+");
  for (int i = 0; i < 2000; i++) fprintf(file, "line %d\n", i);
  printf("%ld ", ftell(file));
  fseek(file, 5000, SEEK_SET);
  printf("%s", fgets(line, sizeof line, file));
  printf("%ld ", ftell(file));
  fseek(file, -6, SEEK_END);
  printf("%zu ", fread(line, 2, 10, file));
  printf("%d ", feof(file) != 0);
  printf("%d %d\n", fclose(file), fopen("/no/such/file", "r") == NULL);
}

int main(int count, char **arguments) {
  atexit(say_goodbye);
  printf("%d %d %d\n", count, constructed, ++per_thread);
  arithmetic();
  formats();
  memory();
  files(arguments[1]);
  return 0;
}
