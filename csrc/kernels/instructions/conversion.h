// Conversions that Ampere and later do in one instruction.
#pragma once
#include "core/narrow_float.h"

// Rounds two values to float16 or bfloat16, the first into the low half.
INLINE uint32_t round_pair(float first, float second, ElementType type) {
  uint32_t pair;
  if (type == TYPE_FLOAT16)
    asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(first), "f"(second));
  else
    asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(first), "f"(second));
  return pair;
}

// Rounds two finite values to e4m3, the first into the low byte. Only Hopper has an instruction for it.
INLINE uint32_t round_to_float8_pair(float first, float second) {
#if GENERATION >= 90
  uint16_t pair;
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, %2, %1;" : "=h"(pair) : "f"(first), "f"(second));
  return pair;
#else
  return narrow_encode(first, TYPE_FLOAT8_E4M3) | narrow_encode(second, TYPE_FLOAT8_E4M3) << 8;
#endif
}

// Rounds a float32's bits to the nearest TF32, ties away from zero. Tensor cores would truncate.
INLINE uint32_t round_to_tf32(uint32_t bits) {
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(__uint_as_float(bits)));
  return bits;
}
