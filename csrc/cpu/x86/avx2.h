// The vectors of AVX2: 16 registers, of which 12 hold sums. The includer defines TARGET.
#pragma once
#include <immintrin.h>

#include "core/platform.h"

#define VECTOR_BYTES 32
#define STRIP_ROWS 6
#define PANEL_VECTORS 2

typedef int32_t Words __attribute__((vector_size(VECTOR_BYTES)));

TARGET INLINE __m256i mask_of_first(int count) {
  return (__m256i)((Words){0, 1, 2, 3, 4, 5, 6, 7} < count);
}

TARGET INLINE Words words_load_first(const char *address, int count) {
  return (Words)_mm256_maskload_epi32((const int *)address, mask_of_first(count));
}

TARGET INLINE void words_store_first(char *address, Words words, int count) {
  _mm256_maskstore_epi32((int *)address, mask_of_first(count), (__m256i)words);
}
