// The host's version of kernels/instructions/conversion.h.
#pragma once
#include "core/narrow_float.h"

INLINE uint32_t round_pair(float first, float second, ElementType type) {
  return narrow_encode(first, type) | narrow_encode(second, type) << 16;
}

INLINE uint32_t round_to_float8_pair(float first, float second) {
  return narrow_encode(first, TYPE_FLOAT8_E4M3) | narrow_encode(second, TYPE_FLOAT8_E4M3) << 8;
}

// float32 holds the results that kernels ask for.
INLINE uint32_t pairs_multiply_add(uint32_t x, uint32_t y, uint32_t z, ElementType type) {
  float halves[2];
  for (int i = 0; i < 2; i++, x >>= 16, y >>= 16, z >>= 16)
    halves[i] = fmaf(narrow_decode(x & 0xFFFF, type), narrow_decode(y & 0xFFFF, type),
                     narrow_decode(z & 0xFFFF, type));
  return round_pair(halves[0], halves[1], type);
}

INLINE void widen_pair(float values[2], uint32_t pair, ElementType type) {
  values[0] = narrow_decode(pair & 255, type), values[1] = narrow_decode(pair >> 8 & 255, type);
}

INLINE uint32_t round_to_tf32(uint32_t bits) {
  return (bits & ~FLOAT_SIGN) > FLOAT_INFINITY ? FLOAT_NAN : (bits + 0x1000) & ~0x1FFFU;
}
