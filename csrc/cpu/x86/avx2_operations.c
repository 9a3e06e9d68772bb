// The epilogue's loops for AVX2, which also serve AVX-512.
#ifdef __x86_64__
#define TARGET __attribute__((target("avx2,fma")))
#define OPERATIONS avx2_operations
#include "cpu/operation_loops.h"
#endif
