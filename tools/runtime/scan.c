// Numbers from text, and the scanf family.

static const char *skip_sign(const char *text, bool *negative) {
  while (isspace(*text)) text++;
  *negative = *text == '-';
  return text + (*text == '-' || *text == '+');
}

static int digit_value(char c) { return isdigit(c) ? c - '0' : isalpha(c) ? tolower(c) - 'a' + 10 : 36; }

// Saturates at `most`, or for a signed type at one more below zero.
static uint64_t read_integer(const char *text, char **end, int base, uint64_t most, bool is_signed) {
  bool negative, overflowed = false;
  const char *first = skip_sign(text, &negative), *p;
  if ((base == 0 || base == 16) && first[0] == '0' && tolower(first[1]) == 'x' && isxdigit(first[2]))
    first += 2, base = 16;
  if (base == 0) base = *first == '0' ? 8 : 10;
  uint64_t value = 0;
  for (p = first; digit_value(*p) < base; p++)
    overflowed |= __builtin_mul_overflow(value, (uint64_t)base, &value) ||
                  __builtin_add_overflow(value, (uint64_t)digit_value(*p), &value);
  if (end) *end = (char *)(p == first ? text : p);
  most += is_signed && negative;
  if (overflowed || value > most) return errno = ERANGE, most;
  return negative ? -value : value;
}

PUBLIC long strtol(const char *text, char **end, int base) { return read_integer(text, end, base, LONG_MAX, true); }
PUBLIC long long strtoll(const char *text, char **end, int base) { return read_integer(text, end, base, LLONG_MAX, true); }
PUBLIC unsigned long strtoul(const char *text, char **end, int base) {
  return read_integer(text, end, base, ULONG_MAX, false);
}
PUBLIC unsigned long long strtoull(const char *text, char **end, int base) {
  return read_integer(text, end, base, ULLONG_MAX, false);
}
PUBLIC int atoi(const char *text) { return strtol(text, NULL, 10); }
PUBLIC long atol(const char *text) { return strtol(text, NULL, 10); }
PUBLIC long long atoll(const char *text) { return strtoll(text, NULL, 10); }

// Decimal notation. It rounds correctly up to 15 digits and 10^22, and is a few units off in the last place beyond.
PUBLIC double strtod(const char *text, char **end) {
  bool negative, after_point = false, has_digit = false;
  const char *p = skip_sign(text, &negative);
  uint64_t digits = 0;
  int64_t power = 0;
  for (; isdigit(*p) || (*p == '.' && !after_point); p++)
    if (*p == '.') after_point = true;
    else if (has_digit = true, digits < UINT64_MAX / 16) digits = 10 * digits + *p - '0', power -= after_point;
    else power += !after_point;
  if (tolower(*p) == 'e' && isdigit(p[1 + (p[1] == '-' || p[1] == '+')])) power += strtol(p + 1, (char **)&p, 10);
  if (end) *end = (char *)(has_digit ? p : text);
  double value = digits;
  while (power && value != 0 && isfinite(value)) {
    double scale = 1;
    bool up = power > 0;
    for (int step = 0; step < 22 && power; step++, power -= up ? 1 : -1) scale *= 10;
    value = up ? value * scale : value / scale;
  }
  return negative ? -value : value;
}

PUBLIC double atof(const char *text) { return strtod(text, NULL); }

static int peek(FILE *file) { return ungetc(fgetc(file), file); }

static bool continues_field(char letter, const char *field, int length, int c) {
  if (letter == 'c' || letter == 's') return letter == 'c' || !isspace(c);
  bool is_float = strchr("feg", letter);
  if (c == '-' || c == '+') return length == 0 || (is_float && tolower(field[length - 1]) == 'e');
  if (is_float) return isdigit(c) || tolower(c) == 'e' || (c == '.' && !memchr(field, '.', length));
  bool is_hex = letter == 'x' || memchr(field, 'x', length) || memchr(field, 'X', length);
  if (tolower(c) == 'x') return (letter == 'x' || letter == 'i') && length && field[length - 1] == '0';
  return is_hex ? isxdigit(c) : isdigit(c);
}

// Stores a number at `to`, unless that is null, and says whether the field was one.
static bool store_number(void *to, const char *field, char letter, int bits, bool is_long) {
  char *end;
  if (strchr("feg", letter)) {
    double value = strtod(field, &end);
    if (to && end != field) is_long ? (*(double *)to = value) : (*(float *)to = value);
  } else {
    uint64_t value = strtoull(field, &end, letter == 'x' ? 16 : letter == 'o' ? 8 : letter == 'i' ? 0 : 10);
    if (to && end != field) memcpy(to, &value, bits / 8);
  }
  return end != field;
}

static int scan(FILE *file, const char *format, va_list arguments) {
  int stored = 0;
  for (; *format; format++) {
    if (isspace(*format)) {
      while (isspace(peek(file))) fgetc(file);
    } else if (*format != '%' || *++format == '%') {
      if (peek(file) != *format) break;
      fgetc(file);
    } else {
      char number[64], *to = *format == '*' ? (format++, NULL) : va_arg(arguments, char *);
      int width = read_count(&format), is_long = tolower(*format) == 'l', bits = read_integer_bits(&format);
      char letter = tolower(*format);
      if (!letter || !strchr("diuoxfegsc", letter)) {
        fprintf(stderr, "scanf: hexweave's runtime has no %%%c conversion\n", letter);
        abort();
      }
      bool is_text = letter == 's' || letter == 'c';
      if (!width) width = letter == 'c' ? 1 : INT_MAX;
      if (!is_text && width >= (int)sizeof number) width = sizeof number - 1;
      while (letter != 'c' && isspace(peek(file))) fgetc(file);
      char *field = is_text ? to : number;
      int length = 0;
      for (int c; length < width && (c = peek(file)) != EOF && continues_field(letter, field, length, c); length++)
        if (fgetc(file), field) field[length] = c;
      if (length && field && letter != 'c') field[length] = 0;
      if (!length || (!is_text && !store_number(to, field, letter, bits, is_long))) break;
      stored += to != NULL;
    }
  }
  return *format && !stored && file->at_end ? EOF : stored;
}

PUBLIC int scanf(const char *format, ...) FORWARD(scan(stdin, format, arguments))
PUBLIC int fscanf(FILE *file, const char *format, ...) FORWARD(scan(file, format, arguments))
PUBLIC int sscanf(const char *text, const char *format, ...)
    FORWARD(scan((&(FILE){-1, .end = strlen(text), .buffer = (uint8_t *)text}), format, arguments))
