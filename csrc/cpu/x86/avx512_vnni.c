// The microkernels for AVX-512 VNNI.
#ifdef __x86_64__
#define TARGET __attribute__((target("avx512f,avx512bw,avx512vl")))
#define MULTIPLY_ADDS avx512_vnni
#define ENCODING ""
#include "cpu/x86/avx512.h"
#include "cpu/x86/vnni.h"
#endif
