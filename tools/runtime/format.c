// The printf family. Floats are printed exactly, from all their decimal digits.

struct sink { FILE *file; char *text; size_t size, count; };

struct conversion {
  bool left, zeros, alternate;
  char positive_sign;
  int width, precision;
};

static void put(struct sink *sink, char c, int times) {
  for (; times > 0; times--, sink->count++)
    if (sink->file) buffer_byte(sink->file, c);
    else if (sink->count + 1 < sink->size) sink->text[sink->count] = c;
}

static void put_text(struct sink *sink, const char *text, int length) {
  for (int i = 0; i < length; i++) put(sink, text[i], 1);
}

// Writes what comes before a body of `length` bytes, and returns the padding that must follow it.
static int begin_field(struct sink *sink, const struct conversion *how, const char *prefix, int length) {
  int padding = how->width - (int)strlen(prefix) - length;
  if (!how->left && !how->zeros) put(sink, ' ', padding);
  put_text(sink, prefix, strlen(prefix));
  if (!how->left && how->zeros) put(sink, '0', padding);
  return how->left ? padding : 0;
}

static void put_field(struct sink *sink, struct conversion *how, const char *prefix, const char *text, int length) {
  how->zeros = false;
  int padding = begin_field(sink, how, prefix, length);
  put_text(sink, text, length);
  put(sink, ' ', padding);
}

static void put_integer(struct sink *sink, struct conversion *how, const char *prefix, uint64_t value, char letter) {
  unsigned base = letter == 'o' ? 8 : tolower(letter) == 'x' ? 16 : 10;
  char digits[22], *end = digits + sizeof digits, *first = end;
  if (how->alternate && base == 16 && value) prefix = letter == 'x' ? "0x" : "0X";
  for (; value; value = base == 10 ? value / 10 : value >> __builtin_ctz(base))
    *--first = (letter == 'X' ? "0123456789ABCDEF" : "0123456789abcdef")[base == 10 ? value % 10 : value & (base - 1)];
  int length = end - first, least = how->precision < 0 ? 1 : how->precision;
  int zeros = least > length ? least - length : how->alternate && base == 8;
  how->zeros &= how->precision < 0;
  int padding = begin_field(sink, how, prefix, zeros + length);
  put(sink, '0', zeros);
  put_text(sink, first, length);
  put(sink, ' ', padding);
}

// The value of `digits`, least significant first, times 10^lowest.
struct decimal { uint8_t digits[800]; int count, lowest; };

static void multiply_add(struct decimal *number, uint32_t factor, uint32_t carry) {
  for (int i = 0; i < number->count || carry; i++) {
    if (i == number->count) number->digits[number->count++] = 0;
    carry += number->digits[i] * factor;
    number->digits[i] = carry % 10;
    carry /= 10;
  }
}

static void to_decimal(struct decimal *number, double x) {
  number->count = number->lowest = 0;
  if (x == 0) return;
  struct unpacked parts = unpack(x);
  int zeros = __builtin_ctzll(parts.significand), twos = parts.exponent - FRACTION_BITS + zeros;
  multiply_add(number, 1, parts.significand >> zeros >> 26);
  multiply_add(number, 1 << 26, parts.significand >> zeros & ((1 << 26) - 1));
  for (; twos >= 26; twos -= 26) multiply_add(number, 1 << 26, 0);
  for (; twos <= -10; twos += 10, number->lowest -= 10) multiply_add(number, 9765625 /* 5^10 */, 0);
  for (; twos > 0; twos--) multiply_add(number, 2, 0);
  for (; twos < 0; twos++, number->lowest--) multiply_add(number, 5, 0);
}

static int digit_at(const struct decimal *number, int power) {
  return (unsigned)(power - number->lowest) < (unsigned)number->count ? number->digits[power - number->lowest] : 0;
}

static int leading_power(const struct decimal *number) { return number->count ? number->lowest + number->count - 1 : 0; }

// Rounds to a multiple of 10^power, ties to even.
static void round_at(struct decimal *number, int power) {
  if (power <= number->lowest) return;
  bool above_tie = digit_at(number, power) & 1;
  for (int below = number->lowest; below < power - 1; below++) above_tie |= digit_at(number, below) != 0;
  bool up = digit_at(number, power - 1) + above_tie > 5;
  int dropped = power - number->lowest < number->count ? power - number->lowest : number->count;
  memmove(number->digits, number->digits + dropped, number->count -= dropped);
  number->lowest = power;
  multiply_add(number, 1, up);
}

static void put_float(struct sink *sink, struct conversion *how, double x, char letter) {
  char sign[2] = {signbit(x) ? '-' : how->positive_sign}, style = tolower(letter), suffix[8] = "";
  if (!isfinite(x))
    return put_field(sink, how, sign, isupper(letter) ? (isnan(x) ? "NAN" : "INF") : (isnan(x) ? "nan" : "inf"), 3);
  struct decimal number;
  to_decimal(&number, x);
  int decimals = how->precision < 0 ? 6 : how->precision;
  if (style == 'g' && decimals) decimals--;
  round_at(&number, (style == 'f' ? 0 : leading_power(&number)) - decimals);
  int leading = leading_power(&number), units = 0;
  if (style == 'e' || (style == 'g' && (leading < -4 || leading > decimals)))
    sprintf(suffix, "%c%+03d", isupper(letter) ? 'E' : 'e', units = leading);
  else if (style == 'g')
    decimals -= leading;
  while (style == 'g' && !how->alternate && decimals && !digit_at(&number, units - decimals)) decimals--;
  int first = leading > units ? leading : units, point = decimals || how->alternate;
  int padding = begin_field(sink, how, sign, first - units + 1 + point + decimals + strlen(suffix));
  for (int power = first; power >= units - decimals; power--) {
    put(sink, '0' + digit_at(&number, power), 1);
    if (power == units) put(sink, '.', point);
  }
  put_text(sink, suffix, strlen(suffix));
  put(sink, ' ', padding);
}

static int read_count(const char **format) {
  int count = 0;
  while (isdigit(**format)) count = 10 * count + *(*format)++ - '0';
  return count;
}

// Skips a length modifier, and returns the width in bits of the integer that it names.
static int read_integer_bits(const char **format) {
  int bits = 32;
  for (; **format && strchr("hljztL", **format); ++*format)
    if (**format == 'h') bits /= 2;
    else if (**format == 'j' || (**format == 'l' && (*format)[1] == 'l')) bits = 64;
  return bits;
}

static int print(struct sink *sink, const char *format, va_list arguments) {
  for (; *format; format++) {
    if (*format != '%') {
      put(sink, *format, 1);
      continue;
    }
    struct conversion how = {.precision = -1};
    while (*++format && strchr("-0#+ ", *format)) {
      how.left |= *format == '-';
      how.zeros |= *format == '0';
      how.alternate |= *format == '#';
      if (*format == '+' || (*format == ' ' && !how.positive_sign)) how.positive_sign = *format;
    }
    how.width = *format == '*' ? (format++, va_arg(arguments, int)) : read_count(&format);
    if (how.width < 0) how.left = true, how.width = -how.width;
    if (*format == '.') how.precision = *++format == '*' ? (format++, va_arg(arguments, int)) : read_count(&format);
    int unused_bits = 64 - read_integer_bits(&format);
    char letter = *format;
    if (!letter) break;
    if (strchr("diuoxX", letter)) {
      uint64_t top = unused_bits ? (uint64_t)va_arg(arguments, unsigned) << unused_bits : va_arg(arguments, uint64_t);
      bool is_signed = letter == 'd' || letter == 'i', negative = is_signed && (int64_t)top < 0;
      char sign[2] = {negative ? '-' : is_signed ? how.positive_sign : 0};
      put_integer(sink, &how, sign, (negative ? -top : top) >> unused_bits, letter);
    } else if (strchr("fFeEgG", letter)) {
      put_float(sink, &how, va_arg(arguments, double), letter);
    } else if (letter == 'p') {
      put_integer(sink, &how, "0x", (uintptr_t)va_arg(arguments, void *), 'x');
    } else if (letter == 's') {
      const char *text = va_arg(arguments, const char *) ?: "(null)";
      put_field(sink, &how, "", text, strnlen(text, how.precision));
    } else if (letter == 'c' || letter == '%') {
      char c = letter == 'c' ? va_arg(arguments, int) : '%';
      put_field(sink, &how, "", &c, 1);
    } else {
      fprintf(stderr, "printf: hexweave's runtime has no %%%c conversion\n", letter);
      abort();
    }
  }
  return sink->count;
}

PUBLIC int vfprintf(FILE *file, const char *format, va_list arguments) {
  int count = print(&(struct sink){.file = file}, format, arguments);
  return finish_output(file) ? count : -1;
}

PUBLIC int vsnprintf(char *to, size_t size, const char *format, va_list arguments) {
  size_t count = print(&(struct sink){.text = to, .size = size}, format, arguments);
  if (size) to[count < size ? count : size - 1] = 0;
  return count;
}

PUBLIC int vprintf(const char *format, va_list arguments) { return vfprintf(stdout, format, arguments); }
PUBLIC int vsprintf(char *to, const char *format, va_list arguments) { return vsnprintf(to, SIZE_MAX, format, arguments); }

// The body of a variadic function that hands `arguments` to `call`.
#define FORWARD(call) { va_list arguments; va_start(arguments, format); int n = call; va_end(arguments); return n; }

PUBLIC int printf(const char *format, ...) FORWARD(vprintf(format, arguments))
PUBLIC int fprintf(FILE *file, const char *format, ...) FORWARD(vfprintf(file, format, arguments))
PUBLIC int sprintf(char *to, const char *format, ...) FORWARD(vsprintf(to, format, arguments))
PUBLIC int snprintf(char *to, size_t size, const char *format, ...) FORWARD(vsnprintf(to, size, format, arguments))
