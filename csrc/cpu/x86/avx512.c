// The microkernels for AVX-512.
#ifdef __x86_64__
#define TARGET __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,fma")))
#include "cpu/x86/avx512.h"

#define MULTIPLY_ADD_INT64 VPMULLQ
#define MULTIPLY_ADDS avx512_multiply_adds
#include "cpu/microkernels.h"
#endif
