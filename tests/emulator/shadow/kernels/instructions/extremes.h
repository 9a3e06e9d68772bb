// The host's version of kernels/instructions/extremes.h.
#pragma once
#include "core/narrow_float.h"

INLINE float canonical(float x) {
  return x != x ? float_from_bits(~FLOAT_SIGN) : x + 0.0f;
}

INLINE void canonical_copy_if(float *to, float x, bool wanted) {
  if (wanted) *to = canonical(x);
}

INLINE float larger_or_nan(float x, float y) {
  return x != x || y != y ? float_from_bits(~FLOAT_SIGN) : MAXIMUM(x, y);
}

INLINE float smaller_or_nan(float x, float y) {
  return x != x || y != y ? float_from_bits(~FLOAT_SIGN) : MINIMUM(x, y);
}

INLINE float smaller_number(float x, float y) {
  return x != x && y != y ? float_from_bits(~FLOAT_SIGN) : x != x || y < x ? y : x;
}
