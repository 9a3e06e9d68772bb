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

// x * y + z in each half, of float16 or bfloat16, rounded once. Subnormal numbers are kept.
INLINE uint32_t pairs_multiply_add(uint32_t x, uint32_t y, uint32_t z, ElementType type) {
  if (type == TYPE_FLOAT16)
    asm("fma.rn.f16x2 %0, %0, %1, %2;" : "+r"(x) : "r"(y), "r"(z));
  else
    asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(x) : "r"(y), "r"(z));
  return x;
}

// The float8 values in a word's two low bytes. Only Hopper has an instruction for it.
INLINE void widen_pair(float values[2], uint32_t pair, ElementType type) {
#if GENERATION >= 90
#define WIDEN(from)                                                   \
  asm("{ .reg .b32 both; .reg .b16 first, second; cvt.rn.f16x2." from \
      " both, %2; mov.b32 {first, second}, both; "                    \
      "cvt.f32.f16 %0, first; cvt.f32.f16 %1, second; }"              \
      : "=f"(values[0]), "=f"(values[1])                              \
      : "h"((uint16_t)pair))
  if (type == TYPE_FLOAT8_E4M3) WIDEN("e4m3x2");
  if (type == TYPE_FLOAT8_E5M2) WIDEN("e5m2x2");
#undef WIDEN
#else
  values[0] = narrow_decode(pair & 255, type), values[1] = narrow_decode(pair >> 8 & 255, type);
#endif
}

// Rounds a float32's bits to the nearest TF32, ties away from zero. Tensor cores would truncate.
INLINE uint32_t round_to_tf32(uint32_t bits) {
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(__uint_as_float(bits)));
  return bits;
}
