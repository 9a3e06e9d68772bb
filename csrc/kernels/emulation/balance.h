// How the kernels that read an operand follow the forecast.
#pragma once
#include "core/narrow_float.h"
#include "kernels/emulation/forecast_parameters.h"
#include "kernels/instructions/thread.h"

// For the exponents of normal numbers.
INLINE float float_power_of_two(int exponent) {
  return float_from_bits((uint32_t)(127 + exponent) << 23);
}
INLINE double double_power_of_two(int exponent) {
  return double_from_bits((uint64_t)(1023 + exponent) << 52);
}

// Magnitudes are in the order of these, with NaN and Inf above all.
INLINE uint32_t magnitude_word(double value) {
  return (uint32_t)(double_bits(value) >> 32) & ~FLOAT_SIGN;
}

INLINE uint32_t warp_largest(uint32_t value) {
  UNROLL (round, 5) {
    const uint32_t other = warp_exchange(value, 1 << round);
    value = MAXIMUM(value, other);
  }
  return value;
}

INLINE Forecast forecast_of(const Balance *balance) {
  const Forecast none = {false, false};
  return balance->forecast ? *balance->forecast : none;
}

// The exponents of a run of 4, 8 or 16 values, which starts at a multiple of its length; zeros from `end` on.
INLINE void balance_load(int *exponents, const Balance *balance, int64_t first, int64_t end, int count) {
  uint32_t words[4] = {0, 0, 0, 0};
  if (first < end) vector_load(words, (const char *)balance->exponents + first, count);
  UNROLL (i, count) exponents[i] = balance->sign * (int8_t)(words[i / 4] >> i % 4 * 8);
}
