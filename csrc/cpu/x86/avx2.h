// The vectors of AVX2: 16 registers, of which 12 hold sums. The includer defines TARGET.
#pragma once
#include <immintrin.h>

#include "core/platform.h"
#include "cpu/x86/instructions.h"

#define VECTOR_BYTES 32
#define PANEL_VECTORS 2

typedef int32_t Words __attribute__((vector_size(VECTOR_BYTES)));

TARGET INLINE __m256i mask_of_first(int count) {
  return (__m256i)((Words){0, 1, 2, 3, 4, 5, 6, 7} < count);
}

TARGET INLINE Words words_load_first(const char *address, int count) {
  return (Words)_mm256_maskload_epi32((const int *)address, mask_of_first(count));
}

// In pieces, since a masked store takes AMD's cores some twenty cycles.
TARGET INLINE void words_store_first(char *address, Words words, int count) {
  __m128i piece = _mm256_castsi256_si128((__m256i)words);
  if (count & 4) {
    _mm_storeu_si128((__m128i *)address, piece);
    address += 16, piece = _mm256_extracti128_si256((__m256i)words, 1);
  }
  if (count & 2) {
    _mm_storel_epi64((__m128i *)address, piece);
    address += 8, piece = _mm_unpackhi_epi64(piece, piece);
  }
  if (count & 1) memcpy(address, &piece, 4);
}
