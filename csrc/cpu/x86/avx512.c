// The microkernels for AVX-512.
#ifdef __x86_64__
#define TARGET __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,fma")))
#include "cpu/x86/avx512.h"

#define FMA32(sum, a, b) _mm512_fmadd_ps(a, b, sum)
#define FMA64(sum, a, b) _mm512_fmadd_pd(a, b, sum)
#include "cpu/microkernels.h"

#define KERNEL(name) name##_int16_pairs
#define SUM_TYPE TYPE_INT32
#define A_TYPE TYPE_INT16
#define B_TYPE TYPE_INT16
#define Lane uint32_t
#define MULTIPLY_ADD(sum, a, b) ((sum) + (Vector)_mm512_madd_epi16((__m512i)(a), (__m512i)(b)))
#define CYCLES 0.8
#include "cpu/microkernel.h"

const MultiplyAdds avx512_multiply_adds = {COMMON_MULTIPLY_ADDS, .int16_pairs = &kernels_int16_pairs};
#endif
