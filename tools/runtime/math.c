// <math.h>, for making test data. Rounding functions, fmod and sqrt are exact; the others are short series.

// ln 2 and pi / 2 in parts whose leading ones have few bits, so that their multiples are exact.
static const double LN2_HIGH = 0x1.62e42feep-1, LN2_LOW = 0x1.a39ef35793c76p-33;
static const double HALF_PI_PARTS[] = {0x1.921fb544p0, 0x1.0b4611a6p-34, 0x1.3198a2e037073p-69};

PUBLIC double fabs(double x) { return from_bits(bits_of(x) & ~SIGN_BIT); }
PUBLIC double copysign(double x, double y) { return from_bits((bits_of(x) & ~SIGN_BIT) | (bits_of(y) & SIGN_BIT)); }
PUBLIC double fmin(double x, double y) { return x < y || isnan(y) ? x : y; }
PUBLIC double fmax(double x, double y) { return x > y || isnan(y) ? x : y; }
PUBLIC double sqrt(double x) { return __hexagon_sqrtdf2(x); }
PUBLIC double hypot(double x, double y) {
  double large = fmax(fabs(x), fabs(y)), small = fmin(fabs(x), fabs(y));
  return small == 0 || !isfinite(x + y) ? fabs(x) + fabs(y) : large * sqrt(1 + small / large * (small / large));
}

PUBLIC double trunc(double x) { return fabs(x) < 0x1p52 ? copysign((int64_t)x, x) : x; }
PUBLIC double floor(double x) { return trunc(x) > x ? trunc(x) - 1 : trunc(x); }
PUBLIC double ceil(double x) { return -floor(-x); }
PUBLIC double round(double x) { return fabs(x - trunc(x)) >= 0.5 ? trunc(x) + copysign(1, x) : trunc(x); }
PUBLIC double rint(double x) { return fabs(x) < 0x1p52 ? copysign(fabs(x) + 0x1p52 - 0x1p52, x) : x; }
PUBLIC double nearbyint(double x) { return rint(x); }
PUBLIC long lrint(double x) { return rint(x); }
PUBLIC long lrintf(float x) { return rint(x); }
PUBLIC long lround(double x) { return round(x); }
PUBLIC long lroundf(float x) { return round(x); }

PUBLIC double ldexp(double x, int exponent) {
  if (x == 0 || !isfinite(x)) return x;
  struct unpacked parts = unpack(x);
  exponent = exponent > 4000 ? 4000 : exponent < -4000 ? -4000 : exponent;
  return pack(bits_of(x) & SIGN_BIT, parts.significand << GUARD_BITS, parts.exponent + exponent);
}

PUBLIC double frexp(double x, int *exponent) {
  *exponent = x == 0 || !isfinite(x) ? 0 : unpack(x).exponent + 1;
  return ldexp(x, -*exponent);
}

PUBLIC float ldexpf(float x, int exponent) { return ldexp(x, exponent); }
PUBLIC float frexpf(float x, int *exponent) { return frexp(x, exponent); }

PUBLIC double fmod(double x, double y) {
  if (!isfinite(x) || isnan(y) || y == 0) return NAN;
  double rest = fabs(x), divisor = fabs(y);
  while (rest >= divisor) {
    double multiple = ldexp(divisor, unpack(rest).exponent - unpack(divisor).exponent);
    rest -= multiple > rest ? ldexp(multiple, -1) : multiple;
  }
  return copysign(rest, x);
}

// e^x - 1, for x near zero.
static double exp_series(double x) {
  double sum = 0;
  for (int k = 16; k; k--) sum = x / k * (1 + sum);
  return sum;
}

PUBLIC double exp(double x) {
  if (!(fabs(x) < 800)) return x < 0 ? 0 : x * INFINITY;
  double twos = rint(x / M_LN2);
  return ldexp(1 + exp_series(x - twos * LN2_HIGH - twos * LN2_LOW), twos);
}

PUBLIC double exp2(double x) { return fabs(x) < 2000 ? ldexp(exp((x - rint(x)) * M_LN2), rint(x)) : exp(x); }

PUBLIC double tanh(double x) {
  double grown = fabs(x) < 0.17 ? exp_series(2 * fabs(x)) : exp(2 * fabs(x)) - 1;
  return copysign(fabs(x) > 20 ? 1 : grown / (grown + 2), x);
}

// x + sign * x^3 / 3 + x^5 / 5 + ..., for x near zero.
static double odd_series(double x, double sign) {
  double sum = 0;
  for (int k = 27; k > 1; k -= 2) sum = sign * x * x * (1.0 / k + sum);
  return x + x * sum;
}

// The natural logarithm of x / 2^twos, for the `twos` that brings it nearest to zero.
static double reduced_log(double x, int *twos) {
  double fraction = frexp(x, twos);
  if (!(x > 0) || isinf(x)) return x == 0 ? -INFINITY : x > 0 ? x : NAN;
  if (fraction < M_SQRT1_2) fraction *= 2, --*twos;
  return 2 * odd_series((fraction - 1) / (fraction + 1), 1);
}

PUBLIC double log(double x) {
  int twos;
  double rest = reduced_log(x, &twos);
  return twos * LN2_HIGH + (rest + twos * LN2_LOW);
}

PUBLIC double log2(double x) {
  int twos;
  double rest = reduced_log(x, &twos);
  return twos + rest / M_LN2;
}

// Exact at the powers of ten, which programs count digits with.
PUBLIC double log10(double x) {
  double power = log(x) / M_LN10;
  return pow(10, rint(power)) == x ? rint(power) : power;
}

PUBLIC double pow(double x, double y) {
  if (y == trunc(y) && fabs(y) <= 64) {
    double product = 1;
    for (int n = fabs(y); n; n >>= 1, x *= x)
      if (n & 1) product *= x;
    return y < 0 ? 1 / product : product;
  }
  if (x < 0 && y == trunc(y)) return fmod(y, 2) ? -pow(-x, y) : pow(-x, y);
  return x == 1 ? 1 : exp2(y * log2(x));
}

// sin(x + quarter_turns * pi / 2)
static double shifted_sine(double x, int quarter_turns) {
  if (!isfinite(x)) return NAN;
  if (fabs(x) > 0x1p30) x = fmod(x, 2 * M_PI);
  double turns = rint(x / M_PI_2), sum = 1;
  for (int part = 0; part < 3; part++) x -= turns * HALF_PI_PARTS[part];
  quarter_turns += (int)turns;
  for (int k = 19 - (quarter_turns & 1); k > 1; k -= 2) sum = 1 - x * x / (k * (k - 1)) * sum;
  if (!(quarter_turns & 1)) sum *= x;
  return quarter_turns & 2 ? -sum : sum;
}

PUBLIC double sin(double x) { return shifted_sine(x, 0); }
PUBLIC double cos(double x) { return shifted_sine(x, 1); }
PUBLIC double tan(double x) { return sin(x) / cos(x); }

PUBLIC double atan(double x) {
  if (fabs(x) > 1) return copysign(M_PI_2, x) - atan(1 / x);
  for (int halving = 0; halving < 2; halving++) x /= 1 + sqrt(1 + x * x);
  return 4 * odd_series(x, -1);
}

PUBLIC double atan2(double y, double x) {
  double ratio = y == 0 && x == 0 ? 0 : isinf(y) && isinf(x) ? 1 : fabs(y / x);
  return copysign(signbit(x) ? M_PI - atan(ratio) : atan(ratio), y);
}

PUBLIC double asin(double x) { return atan2(x, sqrt((1 - x) * (1 + x))); }
PUBLIC double acos(double x) { return atan2(sqrt((1 - x) * (1 + x)), x); }

#define DEFINE_UNARY(name) PUBLIC float name##f(float x) { return name(x); }
#define DEFINE_BINARY(name) PUBLIC float name##f(float x, float y) { return name(x, y); }
__UNARY_MATH(DEFINE_UNARY)
__BINARY_MATH(DEFINE_BINARY)
