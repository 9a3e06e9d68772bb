// The microkernels for AVX2.
#ifdef __x86_64__
#define TARGET __attribute__((target("avx2,fma")))
#include "cpu/x86/avx2.h"

#define FMA32(sum, a, b) _mm256_fmadd_ps(a, b, sum)
#define FMA64(sum, a, b) _mm256_fmadd_pd(a, b, sum)
#include "cpu/microkernels.h"

#define KERNEL(name) name##_int16_pairs
#define SUM_TYPE TYPE_INT32
#define A_TYPE TYPE_INT16
#define B_TYPE TYPE_INT16
#define Lane uint32_t
#define MULTIPLY_ADD(sum, a, b) ((sum) + (Vector)_mm256_madd_epi16((__m256i)(a), (__m256i)(b)))
#define CYCLES 0.8
#include "cpu/microkernel.h"

const MultiplyAdds avx2_multiply_adds = {COMMON_MULTIPLY_ADDS, .int16_pairs = &kernels_int16_pairs};
#endif
