// The helpers that compilers call for division and square roots. Floats round to nearest, ties to even.

#define DEFINE_DIVISION(mode, Signed, Unsigned, leading_zeros) \
  PUBLIC Unsigned __hexagon_udiv##mode(Unsigned dividend, Unsigned divisor) { \
    Unsigned quotient = 0; \
    if (divisor == 0 || divisor > dividend) return 0; \
    int shift = leading_zeros(divisor) - leading_zeros(dividend); \
    divisor <<= shift; \
    for (int step = 0; step <= shift; step++, divisor >>= 1) { \
      bool fits = dividend >= divisor; \
      dividend -= fits ? divisor : 0; \
      quotient = 2 * quotient + fits; \
    } \
    return quotient; \
  } \
  PUBLIC Signed __hexagon_div##mode(Signed a, Signed b) { \
    Unsigned quotient = __hexagon_udiv##mode(a < 0 ? -(Unsigned)a : a, b < 0 ? -(Unsigned)b : b); \
    return (a ^ b) < 0 ? -quotient : quotient; \
  } \
  PUBLIC Unsigned __hexagon_umod##mode(Unsigned a, Unsigned b) { return a - b * __hexagon_udiv##mode(a, b); } \
  PUBLIC Signed __hexagon_mod##mode(Signed a, Signed b) { return a - (Unsigned)b * __hexagon_div##mode(a, b); }

DEFINE_DIVISION(si3, int32_t, uint32_t, __builtin_clz)
DEFINE_DIVISION(di3, int64_t, uint64_t, __builtin_clzll)

enum { FRACTION_BITS = 52, EXPONENT_BIAS = 1023, GUARD_BITS = 2 };
#define SIGN_BIT (1ull << 63)
#define HIDDEN_BIT (1ull << FRACTION_BITS)
#define INFINITE_BITS (0x7ffull << FRACTION_BITS)

static uint64_t bits_of(double x) { return (union { double value; uint64_t bits; }){.value = x}.bits; }
static double from_bits(uint64_t bits) { return (union { double value; uint64_t bits; }){.bits = bits}.value; }

// A finite, non-zero magnitude: significand * 2^(exponent - 52), with bit 52 of the significand set.
struct unpacked { uint64_t significand; int exponent; };

static struct unpacked unpack(double x) {
  uint64_t fraction = bits_of(x) & (HIDDEN_BIT - 1);
  int biased = (bits_of(x) & INFINITE_BITS) >> FRACTION_BITS;
  if (biased) return (struct unpacked){fraction | HIDDEN_BIT, biased - EXPONENT_BIAS};
  int shift = __builtin_clzll(fraction) - (63 - FRACTION_BITS);
  return (struct unpacked){fraction << shift, 1 - EXPONENT_BIAS - shift};
}

// `significand` has two bits more than a double; the lowest says whether anything was dropped below it.
static double pack(uint64_t sign, uint64_t significand, int exponent) {
  if (exponent > EXPONENT_BIAS) return from_bits(sign | INFINITE_BITS);
  if (exponent < 1 - EXPONENT_BIAS) {
    int shift = exponent < -60 - EXPONENT_BIAS ? 61 : 1 - EXPONENT_BIAS - exponent;
    significand = significand >> shift | (significand << (64 - shift) != 0);
    exponent = 1 - EXPONENT_BIAS;
  }
  uint64_t rounded = (significand + 1 + (significand >> GUARD_BITS & 1)) >> GUARD_BITS;
  return from_bits(sign | (((uint64_t)(exponent + EXPONENT_BIAS - 1) << FRACTION_BITS) + rounded));
}

PUBLIC double __hexagon_divdf3(double a, double b) {
  uint64_t sign = (bits_of(a) ^ bits_of(b)) & SIGN_BIT;
  if (isnan(a) || isnan(b) || (isinf(a) && isinf(b)) || (a == 0 && b == 0)) return NAN;
  if (isinf(a) || b == 0) return from_bits(sign | INFINITE_BITS);
  if (isinf(b) || a == 0) return from_bits(sign);
  struct unpacked x = unpack(a), y = unpack(b);
  bool smaller = x.significand < y.significand;
  uint64_t rest = x.significand << smaller, quotient = 0;
  for (int bit = 0; bit <= FRACTION_BITS + GUARD_BITS; bit++) {
    bool fits = rest >= y.significand;
    rest = 2 * (fits ? rest - y.significand : rest);
    quotient = 2 * quotient + fits;
  }
  return pack(sign, quotient | (rest != 0), x.exponent - y.exponent - smaller);
}

PUBLIC double __hexagon_sqrtdf2(double a) {
  if (isnan(a) || a < 0) return NAN;
  if (isinf(a) || a == 0) return a;
  struct unpacked x = unpack(a);
  uint64_t rest = x.significand << (GUARD_BITS + (x.exponent & 1)), root = 0;
  for (uint64_t bit = HIDDEN_BIT << GUARD_BITS; bit; bit >>= 1, rest *= 2)
    if (rest >= 2 * root + bit) {
      rest -= 2 * root + bit;
      root += bit;
    }
  return pack(0, root | (rest != 0), x.exponent >> 1);
}

// A double has over twice the digits of a float, so rounding twice gives the same as rounding once.
PUBLIC float __hexagon_divsf3(float a, float b) { return __hexagon_divdf3(a, b); }
PUBLIC float __hexagon_sqrtf(float a) { return __hexagon_sqrtdf2(a); }
PUBLIC double __hexagon_fast_divdf3(double a, double b) { return __hexagon_divdf3(a, b); }
PUBLIC float __hexagon_fast_divsf3(float a, float b) { return __hexagon_divsf3(a, b); }
PUBLIC double __hexagon_fast2_sqrtdf2(double a) { return __hexagon_sqrtdf2(a); }
PUBLIC float __hexagon_fast2_sqrtf(float a) { return __hexagon_sqrtf(a); }

// Processors before v67 call these three; they use integers only, so that they cannot call themselves.
PUBLIC double __hexagon_adddf3(double a, double b) {
  if ((bits_of(a) & ~SIGN_BIT) < (bits_of(b) & ~SIGN_BIT)) return __hexagon_adddf3(b, a);
  bool subtracts = (bits_of(a) ^ bits_of(b)) & SIGN_BIT;
  if (!isfinite(a)) return subtracts && isinf(b) ? NAN : a;
  if (b == 0) return a == 0 ? from_bits(bits_of(a) & bits_of(b)) : a;
  enum { ROOM = 9 };
  struct unpacked x = unpack(a), y = unpack(b);
  int distance = x.exponent - y.exponent < 63 ? x.exponent - y.exponent : 63;
  uint64_t small = y.significand << ROOM;
  small = small >> distance | ((small & ((1ull << distance) - 1)) != 0);
  uint64_t sum = (x.significand << ROOM) + (subtracts ? -small : small);
  if (sum == 0) return 0;
  int zeros = __builtin_clzll(sum);
  sum <<= zeros;
  return pack(bits_of(a) & SIGN_BIT, sum >> ROOM | (sum << (64 - ROOM) != 0), x.exponent + 2 - zeros);
}

PUBLIC double __hexagon_subdf3(double a, double b) { return __hexagon_adddf3(a, from_bits(bits_of(b) ^ SIGN_BIT)); }

PUBLIC double __hexagon_muldf3(double a, double b) {
  uint64_t sign = (bits_of(a) ^ bits_of(b)) & SIGN_BIT;
  if (isnan(a) || isnan(b) || (isinf(a) && b == 0) || (a == 0 && isinf(b))) return NAN;
  if (isinf(a) || isinf(b)) return from_bits(sign | INFINITE_BITS);
  if (a == 0 || b == 0) return from_bits(sign);
  struct unpacked x = unpack(a), y = unpack(b);
  uint64_t x_high = x.significand >> 32, x_low = (uint32_t)x.significand;
  uint64_t y_high = y.significand >> 32, y_low = (uint32_t)y.significand;
  uint64_t low = x_low * y_low, middle = x_high * y_low + x_low * y_high + (low >> 32);
  // The product from bit 50 up; its leading bit is 54 or 55.
  uint64_t product = (x_high * y_high << 14) + (middle >> 18);
  int carry = product >> 55;
  bool dropped = (uint32_t)low || middle << 46 || (product & carry);
  return pack(sign, product >> carry | dropped, x.exponent + y.exponent + carry);
}
