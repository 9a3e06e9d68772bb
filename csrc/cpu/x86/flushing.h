// The guard of bfloat16's instructions, which take subnormal inputs and sums for zeros.
//
// Every product of two lines is a multiple of the last places of their least values. If that is normal, so is
// every sum. Otherwise what was flushed matters only to a small sum, or where an input is subnormal, and
// those are made again. It looks only at an element's own lines, so its bits do not depend on the tile.
#pragma once
#include <immintrin.h>

#include "cpu/x86/blocks.h"

enum {
  SAFE_EXPONENTS = 2 * (127 + 7) - 126,  // The sum of two biased exponents.
  SUBNORMAL_EXPONENT = -1024,            // Its sum with any other is negative.
};

// Magnitudes are kept in 16 bits and less one, which makes zero the largest.
BLOCKS_TARGET INLINE __m512i no_magnitudes(void) {
  return _mm512_set1_epi16(-1);
}

BLOCKS_TARGET INLINE __m512i lesser_magnitudes(__m512i least, __m512i values) {
  return _mm512_min_epu16(least, _mm512_sub_epi16(values & _mm512_set1_epi16(0x7FFF), _mm512_set1_epi16(1)));
}

// Of one such magnitude in each 32-bit lane. Zero's is 512.
BLOCKS_TARGET INLINE __m512i exponents_of(__m512i magnitudes) {
  const __m512i exponents = _mm512_srli_epi32(_mm512_add_epi32(magnitudes, _mm512_set1_epi32(1)), 7);
  return _mm512_mask_set1_epi32(exponents, _mm512_testn_epi32_mask(exponents, exponents), SUBNORMAL_EXPONENT);
}

// For each lane of so many vectors of pairs, that of its least nonzero magnitude.
BLOCKS_TARGET INLINE __m512i least_exponents(const char *pairs, int64_t count, int64_t stride) {
  __m512i least = no_magnitudes();
  for (int64_t i = 0; i < count; i++) least = lesser_magnitudes(least, _mm512_load_si512(pairs + i * stride));
  return exponents_of(_mm512_min_epu32(_mm512_srli_epi32(least, 16), least & _mm512_set1_epi32(0xFFFF)));
}

// Whether no sum of this panel's needs mending, with rows whose least exponent is given.
BLOCKS_TARGET INLINE bool panel_is_safe(const char *panel, int exponent) {
  const __m512i *of_columns = (const __m512i *)(panel - PANEL_STEP_BYTES);
  return !_mm512_cmplt_epi32_mask(_mm512_min_epi32(of_columns[0], of_columns[1]),
                                  _mm512_set1_epi32(SAFE_EXPONENTS - exponent));
}

BLOCKS_TARGET INLINE __m512 first_of_pairs(__m512i pairs) {
  return (__m512)_mm512_slli_epi32(pairs, 16);
}

BLOCKS_TARGET INLINE __m512 second_of_pairs(__m512i pairs) {
  return (__m512)(pairs & _mm512_set1_epi32(-0x10000));
}

// Mends the `present` sums of one row by 16 columns. `exponents` are the row's and each column's, added.
BLOCKS_TARGET INLINE __m512 mend_flushed(__m512 sums, __mmask16 present, __m512i exponents, const char *a,
                                         const char *b, int64_t steps) {
  const __mmask16 exposed =
      _mm512_mask_cmplt_epi32_mask(present, exponents, _mm512_set1_epi32(SAFE_EXPONENTS));
  // A block flushes less than 2^-113 in all.
  const __mmask16 spoilt =
      exposed & (_mm512_movepi32_mask(exponents) |
                 _mm512_cmp_ps_mask(_mm512_abs_ps(sums), _mm512_set1_ps(0x1p-80F), _CMP_LT_OQ));
  if (__builtin_expect(!spoilt, true)) return sums;
  __m512 firsts = _mm512_setzero_ps(), seconds = firsts;
  for (int64_t step = 0; step < steps; step++) {
    const __m512i x = _mm512_set1_epi32(((const int32_t *)a)[step]),
                  y = _mm512_maskz_load_epi32(spoilt, b + step * PANEL_STEP_BYTES);
    firsts = _mm512_fmadd_ps(first_of_pairs(x), first_of_pairs(y), firsts);
    seconds = _mm512_fmadd_ps(second_of_pairs(x), second_of_pairs(y), seconds);
  }
  return _mm512_mask_add_ps(sums, spoilt, firsts, seconds);
}
