// Two neighbouring codes as one register of the tensor cores' a. Of every 8 codes in a row, a lane takes the
// pair that its place among four lanes says.
//
// A level is what a code means, less its zero. Where A_TYPE holds levels exactly, a few instructions make
// both at once, as subnormal numbers that are then multiplied. Those are shrunk by a power of two.
//
// Macros: FORMAT; CODE_TYPE, of the bytes; SCALE_TYPE and ZERO_TYPE, FORM_ABSENT for none; A_TYPE; DECODING.
#pragma once
#include "kernels/instructions/bytes.h"
#include "kernels/quantized/coded_parameters.h"
#include "kernels/run.h"

enum {
  OCTET_WORDS = FORMAT_BITS(FORMAT) / 4,  // That hold 8 codes.
  HAS_SCALES = SCALE_TYPE != FORM_ABSENT,
  HAS_ZEROS = ZERO_TYPE != FORM_ABSENT,
  // Between a code's bits, once an int8's sign is flipped, and its level.
  CODE_BIAS = CODE_TYPE == TYPE_INT8    ? 128
  : FORMAT == FORMAT_INT4 && !HAS_ZEROS ? 8
                                        : 0,
  // So much that no span's sum can overflow before it is scaled. float16 could not shrink by less.
  SHRINK_SHIFT = FORMAT == FORMAT_FLOAT4 ? 126
  : A_TYPE == TYPE_FLOAT16               ? 9
                                         : 15,
  MOST_FOLDED_POWER = 128,  // Of the stored scales that bfloat16 holds together with that shift.
  SUBNORMAL_SHIFT = A_TYPE == TYPE_FLOAT16 ? 24 : 133,
};

#define TWO_TO_23 0x4B000000u  // A float whose last bits count ones.

INLINE float two_to(int power) {
  return float_from_bits((uint32_t)(127 + power) << 23);
}

INLINE uint32_t pair_of(float first, float second) {
  const Scalar values[2] = {scalar_single(first, 0), scalar_single(second, 0)};
  uint32_t pair;
  run_encode(&pair, values, 2, TYPE_FLOAT32, A_TYPE);
  return pair;
}

INLINE uint32_t pair_of_powers(int first, int second) {
  enum { BIAS = A_TYPE == TYPE_FLOAT16 ? 15 : 127, FRACTION_BITS = A_TYPE == TYPE_FLOAT16 ? 10 : 7 };
  return (uint32_t)(BIAS + first + ((BIAS + second) << 16)) << FRACTION_BITS;
}

// A stored scale and zero, as pair_decode takes them.
INLINE uint32_t scale_prepare(uint32_t stored) {
  if (DECODING == DECODING_POWERS)
    return pair_of_powers(SHRINK_SHIFT - 127, SHRINK_SHIFT - 127) +
           MINIMUM(stored, MOST_FOLDED_POWER) * 0x800080;
  const float scale =
      SCALE_TYPE == TYPE_UINT8 ? power_scale(stored) : run_value(&stored, 0, SCALE_TYPE, TYPE_FLOAT32).real32;
  if (DECODING != DECODING_PAIRS) return float_bits(scale);
  return A_TYPE == TYPE_BFLOAT16 ? bytes_permute(float_bits(scale), 0, 0x3232) : pair_of(scale, scale);
}

INLINE uint32_t zero_prepare(uint32_t stored) {
  const float zero = HAS_ZEROS ? run_value(&stored, 0, ZERO_TYPE, TYPE_FLOAT32).real32 : 0;
  const float shrunk = (zero + CODE_BIAS) * -two_to(-SHRINK_SHIFT);
  return DECODING == DECODING_FLOATS ? float_bits(zero) : pair_of(shrunk, shrunk);
}

// float4's are always bfloat16: each code goes to the top of a byte, under a byte of its sign.
INLINE uint32_t shrunk_levels(const uint32_t octet[OCTET_WORDS], int place, uint32_t zero) {
  if (FORMAT == FORMAT_FLOAT4)
    return bytes_permute_signed(octet[0] << 4, octet[0], 0xC480 + 0x1111 * place) << 2 & 0x81C081C0;
  const uint32_t codes =
      FORMAT == FORMAT_INT4
          ? bytes_permute(octet[0], 0, 0x101 * place) & 0x00F0000F
          : (bytes_permute(octet[0], octet[OCTET_WORDS - 1], 0x100 + 0x202 * place) & 0x00FF00FF) ^
                CODE_BIAS * 0x10001;
  const int power = SUBNORMAL_SHIFT - SHRINK_SHIFT;
  return pairs_multiply_add(codes, pair_of_powers(power, FORMAT == FORMAT_INT4 ? power - 4 : power), zero,
                            A_TYPE);
}

// In float32, and without their zeros. An integer's byte goes into a mantissa, unless conversions are fast.
INLINE void float_levels(float levels[2], const uint32_t octet[OCTET_WORDS], int place) {
  if (FORMAT == FORMAT_INT4) {
    const uint32_t both = bytes_permute(octet[0], TWO_TO_23, 0x7440 + place);
    const float second = float_from_bits(bits_select(15, CODE_BIAS, both));  // With the bias as the first.
    levels[0] = float_from_bits(both) - second;
    levels[1] = fmaf(second, 1 / 16.f, -(0x1p19f + CODE_BIAS / 16.f + CODE_BIAS));
  } else if (FORMAT == FORMAT_FLOAT4) {
    const uint32_t shrunk = shrunk_levels(octet, place, 0);
    levels[0] = float_from_bits(shrunk << 16) * two_to(SHRINK_SHIFT);
    levels[1] = float_from_bits(shrunk & 0xFFFF0000) * two_to(SHRINK_SHIFT);
  } else if (CODE_TYPE == TYPE_INT8 && GENERATION >= 90) {
    UNROLL (i, 2)
      levels[i] = (float)(int)bytes_permute_signed(octet[0], octet[OCTET_WORDS - 1],
                                                   0x8880 + 0x1111 * (2 * place + i));
  } else {
    const uint32_t pair =
        bytes_permute(octet[0], octet[OCTET_WORDS - 1], 0x10 + 0x22 * place) ^ CODE_BIAS * 0x101;
    UNROLL (i, 2)
      levels[i] = float_from_bits(bytes_permute(pair, TWO_TO_23, 0x7440 + i)) - (0x1p23f + CODE_BIAS);
    if (FORMAT == FORMAT_FLOAT8) widen_pair(levels, pair, CODE_TYPE);
  }
}

// Adding -0 changes nothing.
INLINE uint32_t pairs_multiply(uint32_t x, uint32_t y) {
  return pairs_multiply_add(x, y, 0x80008000, A_TYPE);
}

INLINE uint32_t pair_decode(const uint32_t octet[OCTET_WORDS], uint32_t scale, uint32_t zero) {
  const int place = thread_index() % 4;
  if (DECODING == DECODING_LEVELS) return shrunk_levels(octet, place, zero);
  if (DECODING == DECODING_POWERS) return pairs_multiply(shrunk_levels(octet, place, zero), scale);
  if (DECODING == DECODING_PAIRS) {
    const uint32_t levels =
        pairs_multiply(shrunk_levels(octet, place, zero), pair_of_powers(SHRINK_SHIFT, SHRINK_SHIFT));
    return HAS_SCALES ? pairs_multiply(levels, scale) : levels;
  }
  float values[2];
  float_levels(values, octet, place);
  UNROLL (i, 2) {
    if (HAS_ZEROS) values[i] -= float_from_bits(zero);
    if (HAS_SCALES) values[i] *= float_from_bits(scale);
  }
  return pair_of(values[0], values[1]);
}
