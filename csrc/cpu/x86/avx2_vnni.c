// The microkernels for AVX-VNNI.
#if defined(__x86_64__) && __GNUC__ >= 11
#define TARGET __attribute__((target("avx2")))
#define ENCODING "%{vex%} "
#include "cpu/x86/avx2.h"
#include "cpu/x86/vnni.h"

const VnniMultiplyAdds avx2_vnni_multiply_adds = {VNNI_MULTIPLY_ADDS};
#endif
