// The elementwise loops for AVX2, which also serve AVX-512.
#ifdef __x86_64__
#include <immintrin.h>

#include "core/element_type.h"

#define TARGET __attribute__((target("avx2,fma,f16c")))

TARGET INLINE int64_t convert_float16(char *to, ElementType to_type, const char *from, ElementType from_type,
                                      int64_t count) {
  int64_t i = 0;
  if (from_type == TYPE_FLOAT16 && to_type == TYPE_FLOAT32)
    for (; i + 8 <= count; i += 8)
      _mm256_storeu_ps((float *)to + i, _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)(from + 2 * i))));
  if (from_type == TYPE_FLOAT32 && to_type == TYPE_FLOAT16)
    for (; i + 8 <= count; i += 8) {
      // All ones in a NaN's fraction, as narrow_encode has it: bits must not depend on where a run begins.
      const __m256 x = _mm256_loadu_ps((const float *)from + i);
      const __m256 fraction = _mm256_andnot_ps(_mm256_set1_ps(-0.0f), _mm256_cmp_ps(x, x, _CMP_UNORD_Q));
      _mm_storeu_si128((__m128i *)(to + 2 * i),
                       _mm256_cvtps_ph(_mm256_or_ps(x, fraction), _MM_FROUND_TO_NEAREST_INT));
    }
  return i;
}

#define CONVERT_VECTORS convert_float16
#define TRANSPOSE avx2_transpose
#define LOOPS avx2_loops
#include "cpu/operation_loops.h"
#endif
