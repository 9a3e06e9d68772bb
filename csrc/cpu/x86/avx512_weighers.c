// The weighers for AVX-512.
#ifdef __x86_64__
#define TARGET __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,fma")))
#include "core/coding.h"
#include "cpu/vectors.h"
#include "cpu/x86/avx512.h"

#define FUSED(sum, x, y) ((Floats)_mm512_fmadd_ps(x, y, sum))
#define LEVEL_SCALE(format) ((format) == FORMAT_FLOAT8 ? 0x1p-8F : 1)

typedef float Floats __attribute__((vector_size(VECTOR_BYTES)));

TARGET INLINE Floats spread(const float *values, Words places, int shift) {
  (void)shift;
  return _mm512_permutexvar_ps((__m512i)places, _mm512_loadu_ps(values));
}

// All sixteen levels fit one register, and a permutation looks only at a lane's lowest nibble.
TARGET INLINE void decode_nibbles(Floats *levels, Words words, Floats table) {
  UNROLLED for (int i = 0; i < 8; i++) levels[i] = _mm512_permutexvar_ps((__m512i)(words >> 4 * i), table);
}

// With a zero put before its exponent, a code is a float16, subnormal or not.
TARGET INLINE void decode_float8(Floats *levels, Words words) {
  const Words firsts = {0, 4, 8, 12, 16, 20, 24, 28, 1, 5, 9, 13, 17, 21, 25, 29};
  const __m512i pairs = _mm512_permutexvar_epi16((__m512i)(firsts | (firsts + 2) << 16), (__m512i)words);
  UNROLLED for (int odd = 0; odd < 2; odd++) {
    const __m512i halves =
        _mm512_srai_epi16(odd ? pairs : _mm512_slli_epi16(pairs, 8), 1) & _mm512_set1_epi16(~0x407F);
    levels[odd] = _mm512_cvtph_ps(_mm512_castsi512_si256(halves));
    levels[odd + 2] = _mm512_cvtph_ps(_mm512_extracti64x4_epi64(halves, 1));
  }
}

TARGET INLINE bool decode_words(Floats *levels, Words words, int format, bool centred) {
  const Floats whole = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  const Floats float4 = {0, 0.5F, 1, 1.5F, 2, 3, 4, 6, -0.0F, -0.5F, -1, -1.5F, -2, -3, -4, -6};
  if (format == FORMAT_INT4) decode_nibbles(levels, words, centred ? whole - 8 : whole);
  if (format == FORMAT_FLOAT4) decode_nibbles(levels, words, float4);
  if (format == FORMAT_FLOAT8) decode_float8(levels, words);
  return format != FORMAT_INT8;
}

#define WEIGHERS avx512_weighers
#include "cpu/weigher_loops.h"
#endif
