// One value of any type, and arithmetic on it. Host and GPU.
//
// The type travels beside the value. Where it is a constant, the compiler keeps one branch and one field
// of each function, so a single definition serves every type at no cost: this is cgemm's template.
#pragma once
#include "core/element_type.h"

// The fields that the type does not use are zero.
typedef struct {
  int64_t integer;             // Bool and every integer type, extended by its own sign.
  float real32, imaginary32;   // Floats of up to 32 bits, and complex64.
  double real64, imaginary64;  // float64 and complex128.
} Scalar;

INLINE Scalar scalar_integer(int64_t value) {
  const Scalar scalar = {value, 0, 0, 0, 0};
  return scalar;
}

INLINE Scalar scalar_single(float real, float imaginary) {
  const Scalar scalar = {0, real, imaginary, 0, 0};
  return scalar;
}

INLINE Scalar scalar_double(double real, double imaginary) {
  const Scalar scalar = {0, 0, 0, real, imaginary};
  return scalar;
}

INLINE Scalar scalar_zero(void) {
  return scalar_integer(0);
}

// Whether the value is this small whole number.
INLINE bool scalar_equals(Scalar x, ElementType type, int number) {
  if (TYPE_IS_INTEGER(type)) return x.integer == number;
  if (TYPE_IS_DOUBLE(type)) return x.real64 == number && (!TYPE_IS_COMPLEX(type) || x.imaginary64 == 0);
  return x.real32 == (float)number && (!TYPE_IS_COMPLEX(type) || x.imaginary32 == 0);
}

INLINE Scalar scalar_negate(Scalar x, ElementType type) {
  if (TYPE_IS_INTEGER(type)) return scalar_integer((int64_t)(0 - (uint64_t)x.integer));
  if (TYPE_IS_DOUBLE(type)) return scalar_double(-x.real64, TYPE_IS_COMPLEX(type) ? -x.imaginary64 : 0);
  return scalar_single(-x.real32, TYPE_IS_COMPLEX(type) ? -x.imaginary32 : 0);
}

INLINE Scalar scalar_conjugate(Scalar x, ElementType type) {
  if (type == TYPE_COMPLEX64) x.imaginary32 = -x.imaginary32;
  if (type == TYPE_COMPLEX128) x.imaginary64 = -x.imaginary64;
  return x;
}

// Integers wrap modulo 2^64.
INLINE Scalar scalar_add(Scalar x, Scalar y, ElementType type) {
  if (TYPE_IS_INTEGER(type)) return scalar_integer((int64_t)((uint64_t)x.integer + (uint64_t)y.integer));
  if (TYPE_IS_DOUBLE(type)) return scalar_double(x.real64 + y.real64, x.imaginary64 + y.imaginary64);
  return scalar_single(x.real32 + y.real32, x.imaginary32 + y.imaginary32);
}

INLINE Scalar scalar_multiply(Scalar x, Scalar y, ElementType type) {
  if (TYPE_IS_INTEGER(type)) return scalar_integer((int64_t)((uint64_t)x.integer * (uint64_t)y.integer));
  if (type == TYPE_COMPLEX128)
    return scalar_double(x.real64 * y.real64 - x.imaginary64 * y.imaginary64,
                         x.real64 * y.imaginary64 + x.imaginary64 * y.real64);
  if (type == TYPE_COMPLEX64)
    return scalar_single(x.real32 * y.real32 - x.imaginary32 * y.imaginary32,
                         x.real32 * y.imaginary32 + x.imaginary32 * y.real32);
  return type == TYPE_FLOAT64 ? scalar_double(x.real64 * y.real64, 0) : scalar_single(x.real32 * y.real32, 0);
}

// sum + x * y, with fused multiply-adds.
INLINE Scalar scalar_multiply_add(Scalar sum, Scalar x, Scalar y, ElementType type) {
  if (TYPE_IS_INTEGER(type)) return scalar_add(sum, scalar_multiply(x, y, type), type);
  if (type == TYPE_COMPLEX128)
    return scalar_double(fma(-x.imaginary64, y.imaginary64, fma(x.real64, y.real64, sum.real64)),
                         fma(x.imaginary64, y.real64, fma(x.real64, y.imaginary64, sum.imaginary64)));
  if (type == TYPE_COMPLEX64)
    return scalar_single(fmaf(-x.imaginary32, y.imaginary32, fmaf(x.real32, y.real32, sum.real32)),
                         fmaf(x.imaginary32, y.real32, fmaf(x.real32, y.imaginary32, sum.imaginary32)));
  if (type == TYPE_FLOAT64) return scalar_double(fma(x.real64, y.real64, sum.real64), 0);
  return scalar_single(fmaf(x.real32, y.real32, sum.real32), 0);
}
