// Elementary functions of complex128, on NumPy's branches. complex64 is widened for them. Host and GPU.
// The long ones are out of line, since kernels unroll the epilogue over their fragments.
#pragma once
#include "core/scalar.h"

INLINE bool double_is_infinite(double x) {
  return fabs(x) > 0x1.fffffffffffffp1023;
}

INLINE Scalar complex_times_i(Scalar z) {
  return scalar_double(-z.imaginary64, z.real64);
}

INLINE double complex_magnitude(Scalar z) {
  return hypot(z.real64, z.imaginary64);
}

// Smith's method, whose intermediate values overflow only where the quotient nearly does.
INLINE Scalar complex_divide(Scalar x, Scalar y) {
  if (y.real64 == 0 && y.imaginary64 == 0)
    return scalar_double(x.real64 / fabs(y.real64), x.imaginary64 / fabs(y.real64));
  if (fabs(y.real64) < fabs(y.imaginary64)) x = complex_times_i(x), y = complex_times_i(y);
  const double ratio = y.imaginary64 / y.real64, divisor = y.real64 + y.imaginary64 * ratio;
  return scalar_double((x.real64 + x.imaginary64 * ratio) / divisor,
                       (x.imaginary64 - x.real64 * ratio) / divisor);
}

INLINE Scalar complex_sign(Scalar z) {
  const double magnitude = complex_magnitude(z);
  if (magnitude == 0) return scalar_zero();
  if (double_is_infinite(z.real64) != double_is_infinite(z.imaginary64))
    return double_is_infinite(z.real64) ? scalar_double(copysign(1.0, z.real64), 0)
                                        : scalar_double(0, copysign(1.0, z.imaginary64));
  return scalar_double(z.real64 / magnitude, z.imaginary64 / magnitude);
}

INLINE Scalar complex_sqrt(Scalar z) {
  if (double_is_infinite(z.imaginary64)) return scalar_double(fabs(z.imaginary64), z.imaginary64);
  // Scaled, so that the magnitude neither overflows nor is subnormal.
  const double scale = fabs(z.real64) + fabs(z.imaginary64) < 0x1p-900 ? 0x1p60 : 0.5;
  const double x = z.real64 * scale * scale, y = z.imaginary64 * scale * scale;
  const double larger = sqrt((fabs(x) + hypot(x, y)) / 2) / scale;
  const double smaller = larger == 0 ? 0 : fabs(z.imaginary64) / (2 * larger);
  return z.real64 < 0 ? scalar_double(smaller, copysign(larger, z.imaginary64))
                      : scalar_double(larger, copysign(smaller, z.imaginary64));
}

// A product in which an exact zero beats an infinity, so that functions stay real on the real axis.
INLINE double product_or_zero(double x, double y) {
  const double product = x * y;
  return product != product && (x == 0 || y == 0) ? 0 : product;
}

OUT_OF_LINE Scalar complex_exp(Scalar z) {
  const double magnitude = exp(z.real64);
  return scalar_double(product_or_zero(magnitude, cos(z.imaginary64)),
                       product_or_zero(magnitude, sin(z.imaginary64)));
}

OUT_OF_LINE Scalar complex_expm1(Scalar z) {
  const double half_sine = sin(z.imaginary64 / 2);
  return scalar_double(expm1(z.real64) * cos(z.imaginary64) - 2 * half_sine * half_sine,
                       product_or_zero(exp(z.real64), sin(z.imaginary64)));
}

// `excess` is the real part less 1. Near the unit circle it holds digits that the magnitude would lose.
OUT_OF_LINE Scalar complex_log_with_excess(Scalar z, double excess) {
  const double magnitude = complex_magnitude(z), y = z.imaginary64;
  const bool near_one = magnitude > 0.75 && magnitude < 1.5;
  return scalar_double(near_one ? log1p(excess * (1 + z.real64) + y * y) / 2 : log(magnitude),
                       atan2(y, z.real64));
}

INLINE Scalar complex_log(Scalar z) {
  return complex_log_with_excess(z, z.real64 - 1);
}

INLINE Scalar complex_log1p(Scalar z) {
  return complex_log_with_excess(scalar_double(1 + z.real64, z.imaginary64), z.real64);
}

OUT_OF_LINE Scalar complex_sin(Scalar z) {
  return scalar_double(product_or_zero(sin(z.real64), cosh(z.imaginary64)),
                       product_or_zero(cos(z.real64), sinh(z.imaginary64)));
}

OUT_OF_LINE Scalar complex_cos(Scalar z) {
  return scalar_double(product_or_zero(cos(z.real64), cosh(z.imaginary64)),
                       -product_or_zero(sin(z.real64), sinh(z.imaginary64)));
}

OUT_OF_LINE Scalar complex_tanh(Scalar z) {
  // Beyond 300 the result no longer changes, and the squares below would overflow.
  const double growth = sinh(fabs(z.real64) > 300 ? copysign(300.0, z.real64) : z.real64);
  const double cosine = cos(z.imaginary64), divisor = growth * growth + cosine * cosine;
  return scalar_double(growth * sqrt(1 + growth * growth) / divisor,
                       product_or_zero(sin(z.imaginary64), cosine / divisor));
}

// Small whole exponents multiply, as NumPy's do, which keeps the powers of Gaussian integers exact.
OUT_OF_LINE Scalar complex_power(Scalar x, Scalar y) {
  if (scalar_equals(x, TYPE_COMPLEX128, 0) && !scalar_equals(y, TYPE_COMPLEX128, 0))
    return y.real64 > 0 ? scalar_zero() : complex_divide(x, x);
  if (y.imaginary64 != 0 || y.real64 != rint(y.real64) || fabs(y.real64) >= 100)
    return complex_exp(scalar_multiply(y, complex_log(x), TYPE_COMPLEX128));
  Scalar power = scalar_double(1, 0);
  for (int exponent = (int)fabs(y.real64); exponent != 0; exponent >>= 1) {
    if (exponent & 1) power = scalar_multiply(power, x, TYPE_COMPLEX128);
    x = scalar_multiply(x, x, TYPE_COMPLEX128);
  }
  return y.real64 < 0 ? complex_divide(scalar_double(1, 0), power) : power;
}
