// The microkernels for AVX2.
#ifdef __x86_64__
#define TARGET __attribute__((target("avx2,fma")))
#include "cpu/x86/avx2.h"

#define MULTIPLY_ADD_INT64(sum, a, b) ((sum) + (a) * (b))
#define MULTIPLY_ADDS avx2_multiply_adds
#include "cpu/microkernels.h"
#endif
