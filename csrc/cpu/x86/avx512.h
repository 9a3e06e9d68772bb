// The vectors of AVX-512: 32 registers, of which 24 hold sums. The includer defines TARGET.
#pragma once
#include <immintrin.h>

#include "core/platform.h"
#include "cpu/x86/instructions.h"

#define VECTOR_BYTES 64
#define PANEL_VECTORS 4

typedef int32_t Words __attribute__((vector_size(VECTOR_BYTES)));

TARGET INLINE __mmask16 mask_of_first(int count) {
  return (__mmask16)((1u << count) - 1);
}

TARGET INLINE Words words_load_first(const char *address, int count) {
  return (Words)_mm512_maskz_loadu_epi32(mask_of_first(count), address);
}

TARGET INLINE void words_store_first(char *address, Words words, int count) {
  _mm512_mask_storeu_epi32(address, mask_of_first(count), (__m512i)words);
}
