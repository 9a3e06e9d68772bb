// The microkernels for AVX2.
#ifdef __x86_64__
#define TARGET __attribute__((target("avx2,fma")))
#include "cpu/x86/avx2.h"

#define MULTIPLY_ADD_INT64(sum, a, b) ((sum) + (a) * (b))
#include "cpu/microkernels.h"

#define KERNEL(name) name##_int16_pairs
#define SUM_TYPE TYPE_INT32
#define A_TYPE TYPE_INT16
#define B_TYPE TYPE_INT16
#define Lane uint32_t
#define MULTIPLY_ADD VPMADDWD
#define CYCLES 0.8
#include "cpu/microkernel.h"

const MultiplyAdds avx2_multiply_adds = {COMMON_MULTIPLY_ADDS, .int16_pairs = &kernels_int16_pairs};
#endif
