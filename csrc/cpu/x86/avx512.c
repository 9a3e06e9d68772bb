// The microkernels for AVX-512.
#ifdef __x86_64__
#define TARGET __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,fma")))
#include "cpu/x86/avx512.h"

#define MULTIPLY_ADD_INT64 VPMULLQ
#include "cpu/microkernels.h"

#define KERNEL(name) name##_int16_pairs
#define SUM_TYPE TYPE_INT32
#define A_TYPE TYPE_INT16
#define B_TYPE TYPE_INT16
#define Lane uint32_t
#define MULTIPLY_ADD VPMADDWD
#define CYCLES 0.8
#include "cpu/microkernel.h"

const MultiplyAdds avx512_multiply_adds = {COMMON_MULTIPLY_ADDS, .int16_pairs = &kernels_int16_pairs};
#endif
