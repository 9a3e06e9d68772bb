// The weighers for AVX2.
#ifdef __x86_64__
#define TARGET __attribute__((target("avx2,fma,f16c")))
#include "core/coding.h"
#include "cpu/vectors.h"
#include "cpu/x86/avx2.h"

#define FUSED(sum, x, y) ((Floats)_mm256_fmadd_ps(x, y, sum))
#define LEVEL_SCALE(format) ((format) == FORMAT_FLOAT8 ? 0x1p-8F : (format) == FORMAT_FLOAT4 ? 0x1p25F : 1)

typedef float Floats __attribute__((vector_size(VECTOR_BYTES)));

// AMD's cores permute slowly between halves.
TARGET INLINE Floats spread(const float *values, Words places, int shift) {
  if (__builtin_expect(shift == 0, false)) return _mm256_loadu_ps(values);
  return _mm256_permutevar_ps(_mm256_broadcast_ps((const __m128 *)values), (__m256i)places);
}

// A table doubles each level to a whole number, which is converted from the top byte of its word.
TARGET INLINE void decode_float4(Floats *levels, Words words) {
  const __m256i doubled =
      _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12));
  UNROLLED for (int high = 0; high < 2; high++) {
    const __m256i bytes = _mm256_shuffle_epi8(doubled, (__m256i)(words >> 4 * high & 0x0F0F0F0F));
    UNROLLED for (int i = 0; i < 4; i++) {
      const Words places = (((Words){0, 4, 8, 12, 0, 4, 8, 12} + i) << 24) | 0x808080;
      const __m256i top = i == 0   ? _mm256_slli_epi32(bytes, 24)
                          : i == 3 ? (__m256i)((Words)bytes & -0x1000000)
                                   : _mm256_shuffle_epi8(bytes, (__m256i)places);
      levels[2 * i + high] = _mm256_cvtepi32_ps(top);
    }
  }
}

// With a zero put before its exponent, a code is a float16, subnormal or not.
TARGET INLINE void decode_float8(Floats *levels, Words words) {
  const __m256i sorting =
      _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15));
  const __m256i pairs = _mm256_permute4x64_epi64(_mm256_shuffle_epi8((__m256i)words, sorting), 0xD8);
  UNROLLED for (int odd = 0; odd < 2; odd++) {
    const __m256i halves =
        _mm256_srai_epi16(odd ? pairs : _mm256_slli_epi16(pairs, 8), 1) & _mm256_set1_epi16(~0x407F);
    levels[odd] = _mm256_cvtph_ps(_mm256_castsi256_si128(halves));
    levels[odd + 2] = _mm256_cvtph_ps(_mm256_extracti128_si256(halves, 1));
  }
}

TARGET INLINE bool decode_words(Floats *levels, Words words, int format, bool centred) {
  (void)centred;
  if (format == FORMAT_FLOAT4) decode_float4(levels, words);
  if (format == FORMAT_FLOAT8) decode_float8(levels, words);
  return format == FORMAT_FLOAT4 || format == FORMAT_FLOAT8;
}

#define WEIGHERS avx2_weighers
#include "cpu/weigher_loops.h"
#endif
