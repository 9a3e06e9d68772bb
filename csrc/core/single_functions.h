// Elementary functions of float32, without branches: few instructions on a GPU, and vectorisable on the host.
#pragma once
#include "core/narrow_float.h"

#define LOG2_OF_E 1.44269504f
#define LOG_OF_2 0.693147181f

#ifdef __CUDACC_RTC__

// One instruction of the special function unit, which errs by about an ulp and takes subnormals for zero.
#define DEFINE_APPROXIMATION(name, instruction)                         \
  INLINE float name(float x) {                                          \
    float result;                                                       \
    asm(instruction ".approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x)); \
    return result;                                                      \
  }
DEFINE_APPROXIMATION(quick_exp2, "ex2")
DEFINE_APPROXIMATION(quick_reciprocal, "rcp")
DEFINE_APPROXIMATION(quick_reciprocal_root, "rsqrt")

INLINE float horner_step(float sum, float x, float coefficient) {
  return fmaf(sum, x, coefficient);
}

// Newton's step rounds correctly, as in sqrtf, which calls a subroutine where this scales and selects.
INLINE float single_sqrt(float x) {
  const bool tiny = x < 0x1p-64f;
  if (tiny) x *= 0x1p64f;
  const float reciprocal = quick_reciprocal_root(x), estimate = x * reciprocal;
  float root = fmaf(fmaf(-estimate, estimate, x), 0.5f * reciprocal, estimate);
  if (tiny) root *= 0x1p-32f;
  return x == 0 || x == float_from_bits(FLOAT_INFINITY) ? x : root;
}

// CUDA's own are already inline and lean.
#define single_exp expf
#define single_expm1 expm1f
#define single_log logf
#define single_log1p log1pf
#define single_tanh tanhf
#define single_sin sinf
#define single_cos cosf

#else

// Fused where the instruction set can: elsewhere fmaf would be a call.
INLINE float horner_step(float sum, float x, float coefficient) {
  return sum * x + coefficient;
}

// Lets NaN through.
INLINE float single_clamp(float x, float lowest, float highest) {
  x = x < lowest ? lowest : x;
  return x > highest ? highest : x;
}

INLINE float power_of_two(int32_t exponent) {
  return float_from_bits((uint32_t)(exponent + 127) << 23);
}

// exp(x) = 2^exponent * (1 + result), for |x| up to a few hundred.
INLINE float exp_reduced(int32_t *exponent, float x) {
  const float anchor = 0x1.8p23f;  // Adding it rounds to a whole number, found in the sum's last bits.
  const float shifted = x * LOG2_OF_E + anchor, whole = shifted - anchor;
  *exponent = (int32_t)(float_bits(shifted) - float_bits(anchor));
  const float r = x - whole * 0.693359375f + whole * 2.12194440e-4f;  // The first product is exact.
  const float series =
      1.f / 2 + r * (1.f / 6 + r * (1.f / 24 + r * (1.f / 120 + r * (1.f / 720 + r * (1.f / 5040)))));
  return r + r * r * series;
}

INLINE float single_exp(float x) {
  int32_t exponent;
  const float excess = exp_reduced(&exponent, single_clamp(x, -105, 89));
  // In two steps, since the whole power of two may be out of range where the result is not.
  return (1 + excess) * power_of_two(exponent >> 1) * power_of_two(exponent - (exponent >> 1));
}

INLINE float single_expm1(float x) {
  int32_t exponent;
  const float excess = exp_reduced(&exponent, single_clamp(x, -20, 89));
  const float half_scale = power_of_two(exponent - 1);
  const float result = 2 * (half_scale * excess + (half_scale - 0.5f));
  return exponent == 0 ? copysignf(excess, x) : result;
}

INLINE float single_tanh(float x) {
  const float growth = single_expm1(single_clamp(2 * fabsf(x), 0, 20));
  return copysignf(growth / (growth + 2), x);
}

INLINE float single_log(float x) {
  const bool subnormal = x < 0x1p-126f;
  const uint32_t bits = float_bits(x * (subnormal ? 0x1p24f : 1));
  // x = 2^exponent * (1 + f) with 1 + f between the roots of 1/2 and 2, and log(1 + f) = 2 atanh(s).
  const int32_t binade = (int32_t)(bits - float_bits(0.70710678f)) >> 23;
  const float exponent = (float)(binade - (subnormal ? 24 : 0));
  const float f = float_from_bits(bits - ((uint32_t)binade << 23)) - 1, s = f / (2 + f), square = s * s;
  const float series = square * (2.f / 3 + square * (2.f / 5 + square * (2.f / 7 + square * (2.f / 9))));
  const float result = exponent * LOG_OF_2 + (f - s * (f - series));
  const float special = x == 0 ? -INFINITY : x < 0 ? NAN : x;
  return ((x > 0) & (x < INFINITY)) ? result : special;
}

INLINE float single_log1p(float x) {
  const float sum = 1 + x, lost = (x - (sum - 1)) / sum;
  return copysignf(single_log(sum) + (((sum > 0) & (sum < INFINITY)) ? lost : 0), x);
}

// sin(x + pi * offset). Every float32 times a 29-bit piece of 1 / pi is exact in float64, so whole turns
// are dropped piece by piece with no error, however large x is.
INLINE float shifted_sine(float x, double offset) {
  const double pieces[] = {0x1.45f306cp-2,   0x1.c9c882ap-30,  0x1.4fe13aap-60, 0x1.e8fa9a6p-88,
                           0x1.dc0db62p-117, 0x1.2b32788p-146, 0x1.c820ff2p-176};
  double turns = offset / 2;
#pragma GCC unroll 7
  for (int i = 0; i < COUNT_OF(pieces); i++) {
    const double product = x * (pieces[i] / 2);
    turns += product - rint(product);
  }
  const double half_turns = rint(2 * turns);
  const double odd = fabs(half_turns - 2 * rint(half_turns / 2));
  const double r = (2 * turns - half_turns) * (1 - 2 * odd) * 3.141592653589793, q = r * r;
  const double tail = 1. / 362880 - q * (1. / 39916800 - q * (1. / 6227020800));
  return (float)(r - r * q * (1. / 6 - q * (1. / 120 - q * (1. / 5040 - q * tail))));
}

INLINE float single_sin(float x) {
  const float sine = shifted_sine(x, 0);
  return x == 0 ? x : sine;
}

INLINE float single_cos(float x) {
  return shifted_sine(x, 0.5);
}

INLINE float quick_exp2(float x) {
  // Subnormal results are dropped as on a GPU, and for speed: many CPUs make them in microcode.
  const float result = single_exp(single_clamp(x, -125, 129) * LOG_OF_2);
  return x < -125 ? 0 : result;
}

INLINE float quick_reciprocal(float x) {
  return 1 / x;
}

#define single_sqrt sqrtf

#endif

// Both return NaN when either operand is NaN.
INLINE float single_maximum(float x, float y) {
#if defined(__CUDACC_RTC__) && GENERATION >= 80
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(y));
  return x;
#else
  return ((x > y) | (x != x)) ? x : y;
#endif
}

INLINE float single_minimum(float x, float y) {
#if defined(__CUDACC_RTC__) && GENERATION >= 80
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(y));
  return x;
#else
  return ((x < y) | (x != x)) ? x : y;
#endif
}

INLINE float single_sigmoid(float x) {
  const float decay = single_exp(-fabsf(x));
  return (x < 0 ? decay : 1) * quick_reciprocal(1 + decay);
}

// The standard normal distribution. Its tail is exp(-t * t / 2) / (t + 3) times a minimax polynomial.
INLINE float single_normal_cdf(float x) {
  const float t = single_minimum(fabsf(x), 15), reciprocal = quick_reciprocal(t + 3);
  const float v = horner_step(-t, reciprocal, 0.5f);  // So the reciprocal's error mostly cancels.
  float factor = horner_step(-0.026562486f, v, -0.052192483f);
  factor = horner_step(factor, v, 0.121187344f);
  factor = horner_step(factor, v, 0.06509492f);
  factor = horner_step(factor, v, -0.22199921f);
  factor = horner_step(factor, v, -0.16739902f);
  factor = horner_step(factor, v, 0.37806556f);
  factor = horner_step(factor, v, 0.9200708f);
  factor = horner_step(factor, v, 1.0186644f);
  factor = horner_step(factor, v, 0.7290837f);
  // exp would magnify the rounding of t * t, so it gets the exact square of t's first 12 bits.
  const float head = float_from_bits(float_bits(t) & 0xfffff000), rest = (head - t) * (head + t);
  const float series =
      horner_step(horner_step(horner_step(1.f / 384, rest, 1.f / 48), rest, 1.f / 8), rest, 0.5f);
  factor = horner_step(factor, rest * series, factor);
  const float tail = factor * reciprocal * single_exp(-0.5f * head * head);
  return x > 0 ? 1 - tail : tail;
}

// The short forms are for results of at most 16 bits. They reach bfloat16's subnormals, though the quick
// functions drop float32's.

INLINE float short_sigmoid(float x) {
  return 0x1p-24f * quick_reciprocal(0x1p-24f + quick_exp2(horner_step(x, -LOG2_OF_E, -24)));
}

// The polynomial is a minimax fit to the base-2 logarithm of the tail's square root. The tail errs by 1.3e-4
// of itself as far as float16 reaches, and by 1.6e-3 beyond.
INLINE float short_normal_cdf(float x) {
  const float t = fabsf(x);
  float logarithm = horner_step(2.1501235e-08f, t, -1.2646636e-06f);
  logarithm = horner_step(logarithm, t, 3.179654e-05f);
  logarithm = horner_step(logarithm, t, -0.0004539193f);
  logarithm = horner_step(logarithm, t, 0.004163282f);
  logarithm = horner_step(logarithm, t, -0.026733074f);
  // The sign keeps it falling past the fitted range. Unlike a clamp of t, that takes no instruction.
  logarithm = horner_step(-fabsf(logarithm), t, -0.22951193f);
  logarithm = horner_step(logarithm, t, -0.5755186f);
  const float root = quick_exp2(horner_step(logarithm, t, -0.5f));
  return fabsf(horner_step(-root, root, x > 0 ? 1.f : 0.f));
}
