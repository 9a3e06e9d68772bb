// The microkernels for AVX-512 VNNI.
#ifdef __x86_64__
#define TARGET __attribute__((target("avx512f,avx512bw,avx512vl")))
#define ENCODING ""
#include "cpu/x86/avx512.h"
#include "cpu/x86/vnni.h"

const VnniMultiplyAdds avx512_vnni_multiply_adds = {VNNI_MULTIPLY_ADDS};
#endif
