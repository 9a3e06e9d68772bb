// The microkernels for AVX-VNNI.
#include "cpu/processor.h"

#if BUILDS_RECENT_X86
#define TARGET __attribute__((target("avx2")))
#define MULTIPLY_ADDS avx2_vnni
#define ENCODING "%{vex%} "
#include "cpu/x86/avx2.h"
#include "cpu/x86/vnni.h"
#endif
