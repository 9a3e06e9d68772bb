// alpha or beta, and the linear scaling that they define. Host and GPU.
#pragma once
#include "core/convert.h"

typedef struct {
  Scalar value;         // In the epilogue's type, when `address` is NULL.
  const char *address;  // One element in GPU memory, read by the kernel.
  ElementType type;     // Of that element.
  ElementFlags flags;
} Coefficient;

// A coefficient with no imaginary part scales each part by itself, so that an infinity in one does not turn
// the other into NaN.
INLINE Scalar scale_parts(Scalar coefficient, Scalar term, ElementType type) {
  if (type == TYPE_COMPLEX64 && coefficient.imaginary32 == 0)
    return scalar_single(coefficient.real32 * term.real32, coefficient.real32 * term.imaginary32);
  if (type == TYPE_COMPLEX128 && coefficient.imaginary64 == 0)
    return scalar_double(coefficient.real64 * term.real64, coefficient.real64 * term.imaginary64);
  return scalar_multiply(coefficient, term, type);
}

// A coefficient of 0 hides NaN in its term.
INLINE Scalar scale_term(Scalar coefficient, Scalar term, ElementType type) {
  return scalar_equals(coefficient, type, 0) ? scalar_zero() : scale_parts(coefficient, term, type);
}
