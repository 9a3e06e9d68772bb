// The larger or smaller of two floats. A NaN that comes of these is always the same one.
#pragma once
#include "core/narrow_float.h"

// The same number, but with one zero and one NaN, so that equals have equal bits.
INLINE float canonical(float x) {
  asm("add.rn.f32 %0, %0, 0f00000000;" : "+f"(x));
  return x;
}

// An addition under a predicate runs at twice the rate of a selection.
INLINE void canonical_copy_if(float *to, float x, bool wanted) {
  asm("{ .reg .pred wanted; setp.ne.b32 wanted, %2, 0; @wanted add.rn.f32 %0, %1, 0f00000000; }"
      : "+f"(*to)
      : "f"(x), "r"((int)wanted));
}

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
