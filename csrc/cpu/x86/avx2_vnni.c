// The microkernels for AVX-VNNI.
#include "cpu/processor.h"

#if BUILDS_AVX_VNNI
#define TARGET __attribute__((target("avx2")))
#define ENCODING "%{vex%} "
#include "cpu/x86/avx2.h"
#include "cpu/x86/vnni.h"

const VnniMultiplyAdds avx2_vnni_multiply_adds = {VNNI_MULTIPLY_ADDS};
#endif
