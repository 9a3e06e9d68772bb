// The host's version of kernels/instructions/conversion.h.
#pragma once
#include "core/narrow_float.h"

INLINE uint32_t round_pair(float first, float second, ElementType type) {
  return narrow_encode(first, type) | narrow_encode(second, type) << 16;
}

INLINE uint32_t round_to_float8_pair(float first, float second) {
  return narrow_encode(first, TYPE_FLOAT8_E4M3) | narrow_encode(second, TYPE_FLOAT8_E4M3) << 8;
}

INLINE uint32_t round_to_tf32(uint32_t bits) {
  return (bits & ~FLOAT_SIGN) > FLOAT_INFINITY ? FLOAT_NAN : (bits + 0x1000) & ~0x1FFFU;
}
