// The larger or smaller of two floats. A NaN that comes of these is always the same one.
#pragma once
#include "core/narrow_float.h"

// NaN if either is.
INLINE float larger_or_nan(float x, float y) {
#if GENERATION >= 80
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(y));
  return x;
#else
  return x != x || y != y ? float_from_bits(~FLOAT_SIGN) : fmaxf(x, y);
#endif
}

INLINE float smaller_or_nan(float x, float y) {
#if GENERATION >= 80
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(y));
  return x;
#else
  return x != x || y != y ? float_from_bits(~FLOAT_SIGN) : fminf(x, y);
#endif
}

// NaN only if both are.
INLINE float smaller_number(float x, float y) {
  asm("min.f32 %0, %0, %1;" : "+f"(x) : "f"(y));
  return x;
}
