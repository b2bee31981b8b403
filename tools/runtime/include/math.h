#pragma once
#define M_E 2.7182818284590452354
#define M_LN2 0.69314718055994530942
#define M_LN10 2.30258509299404568402
#define M_PI 3.14159265358979323846
#define M_PI_2 1.57079632679489661923
#define M_PI_4 0.78539816339744830962
#define M_SQRT2 1.41421356237309504880
#define M_SQRT1_2 0.70710678118654752440
#define HUGE_VAL __builtin_huge_val()
#define HUGE_VALF __builtin_huge_valf()
#ifndef INFINITY
#define INFINITY __builtin_inff()
#define NAN __builtin_nanf("")
#endif
#define isnan(x) __builtin_isnan(x)
#define isinf(x) __builtin_isinf(x)
#define isfinite(x) __builtin_isfinite(x)
#define signbit(x) __builtin_signbit(x)

#define __UNARY_MATH(apply) \
  apply(fabs) apply(sqrt) apply(trunc) apply(floor) apply(ceil) apply(round) apply(rint) apply(nearbyint) \
  apply(exp) apply(exp2) apply(log) apply(log2) apply(log10) apply(tanh) \
  apply(sin) apply(cos) apply(tan) apply(asin) apply(acos) apply(atan)
#define __BINARY_MATH(apply) apply(copysign) apply(fmin) apply(fmax) apply(fmod) apply(pow) apply(atan2) apply(hypot)
#define __DECLARE_UNARY(name) double name(double); float name##f(float);
#define __DECLARE_BINARY(name) double name(double, double); float name##f(float, float);
__UNARY_MATH(__DECLARE_UNARY)
__BINARY_MATH(__DECLARE_BINARY)
double ldexp(double x, int exponent);
float ldexpf(float x, int exponent);
double frexp(double x, int *exponent);
float frexpf(float x, int *exponent);
long lrint(double x);
long lrintf(float x);
long lround(double x);
long lroundf(float x);
