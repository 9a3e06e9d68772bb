// Floats of 8 and 16 bits, to and from float32, rounding to nearest even. Host and GPU.
#pragma once
#include "core/element_type.h"

#define DEFINE_BIT_CAST(name, To, From) \
  INLINE To name(From from) {           \
    To to;                              \
    memcpy(&to, &from, sizeof to);      \
    return to;                          \
  }
DEFINE_BIT_CAST(float_bits, uint32_t, float)
DEFINE_BIT_CAST(float_from_bits, float, uint32_t)
DEFINE_BIT_CAST(double_bits, uint64_t, double)
DEFINE_BIT_CAST(double_from_bits, double, uint64_t)

#define FLOAT_SIGN 0x80000000u
#define FLOAT_INFINITY 0x7F800000u
#define FLOAT_NAN 0x7FC00000u

// Shortens to float32, marking a dropped remainder in the last bit, so that a second rounding to a narrow
// float gives what one rounding would have.
INLINE float round_to_odd(double value) {
  const float nearest = (float)value;
  if ((double)nearest == value || value != value) return nearest;
  return float_from_bits((float_bits(nearest) - (fabs((double)nearest) > fabs(value))) | 1);
}

INLINE int narrow_fraction_bits(ElementType type) {
  return type == TYPE_FLOAT16 ? 10 : type == TYPE_BFLOAT16 ? 7 : type == TYPE_FLOAT8_E4M3 ? 3 : 2;
}

INLINE uint32_t narrow_exponent_bias(ElementType type) {
  return type == TYPE_BFLOAT16 ? 127 : type == TYPE_FLOAT8_E4M3 ? 7 : 15;
}

INLINE uint32_t narrow_largest_finite(ElementType type) {
  return type == TYPE_FLOAT16       ? 0x7BFF
         : type == TYPE_BFLOAT16    ? 0x7F7F
         : type == TYPE_FLOAT8_E4M3 ? 0x7E
                                    : 0x7B;
}

INLINE float narrow_decode(uint32_t bits, ElementType type) {
  if (type == TYPE_BFLOAT16) return float_from_bits(bits << 16);
  if (type == TYPE_FLOAT8_E5M2) bits <<= 8, type = TYPE_FLOAT16;
#ifdef __CUDACC_RTC__
  if (type == TYPE_FLOAT16) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"((uint16_t)bits));
    return value;
  }
#endif
  const int sign_bit = 8 * TYPE_BYTES(type) - 1, fraction_bits = narrow_fraction_bits(type);
  const uint32_t magnitude = bits & ((1u << sign_bit) - 1), rebias = 127 - narrow_exponent_bias(type);
  const uint32_t shifted = magnitude << (23 - fraction_bits);
  uint32_t wide = shifted + (rebias << 23);
  if (magnitude >> fraction_bits == 0)
    wide = float_bits((float)(int)magnitude * float_from_bits((rebias + 1 - fraction_bits) << 23));
  if (magnitude > narrow_largest_finite(type)) wide = shifted | FLOAT_INFINITY;
  return float_from_bits(wide | bits >> sign_bit << 31);
}

// 16-bit floats overflow to infinity. float8 clamps finite values; e4m3, having no infinity, makes it NaN.
INLINE uint32_t narrow_encode(float value, ElementType type) {
#ifdef __CUDACC_RTC__
  if (type == TYPE_FLOAT16) {
    uint16_t half;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(value));
    return half;
  }
#endif
  const int sign_bit = 8 * TYPE_BYTES(type) - 1, dropped = 23 - narrow_fraction_bits(type);
  const uint32_t magnitude = float_bits(value) & ~FLOAT_SIGN, rebias = 127 - narrow_exponent_bias(type);
  const uint32_t largest = narrow_largest_finite(type);
  uint32_t bits =
      (magnitude - (rebias << 23) + (1u << (dropped - 1)) - 1 + (magnitude >> dropped & 1)) >> dropped;
  if (type != TYPE_BFLOAT16 && magnitude < (rebias + 1) << 23) {
    // Adding a power of two whose last place is the smallest subnormal lets the adder round.
    const uint32_t anchor = (rebias + 1 + dropped) << 23;
    bits = float_bits(float_from_bits(magnitude) + float_from_bits(anchor)) - anchor;
  }
  if (bits > largest) bits = TYPE_IS_FLOAT8(type) && magnitude < FLOAT_INFINITY ? largest : largest + 1;
  if (magnitude > FLOAT_INFINITY) bits = (1u << sign_bit) - 1;
  return bits | float_bits(value) >> 31 << sign_bit;
}
