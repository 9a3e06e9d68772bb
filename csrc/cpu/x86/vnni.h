// The microkernels for VNNI, at either width. The includer defines ENCODING, the instructions' prefix.

// In assembly because, given the intrinsics, GCC copies every sum to another register at every step.
#define VNNI(instruction, sum, x, y)                                            \
  ({                                                                            \
    Vector total = sum;                                                         \
    __asm__(ENCODING instruction " %2, %1, %0" : "+v"(total) : "v"(x), "v"(y)); \
    total;                                                                      \
  })

// vpdpwssd adds to each lane two products of signed 16-bit integers.
#define KERNEL(name) name##_int16_pairs
#define SUM_TYPE TYPE_INT32
#define A_TYPE TYPE_INT16
#define B_TYPE TYPE_INT16
#define Lane uint32_t
#define MULTIPLY_ADD(sum, a, b) VNNI("vpdpwssd", sum, a, b)
#define CYCLES 0.5
#include "cpu/microkernel.h"

// vpdpbusd adds to each lane four products of an unsigned byte and a signed one.
#define KERNEL(name) name##_uint8_by_int8
#define SUM_TYPE TYPE_INT32
#define A_TYPE TYPE_UINT8
#define B_TYPE TYPE_INT8
#define Lane uint32_t
#define MULTIPLY_ADD(sum, a, b) VNNI("vpdpbusd", sum, a, b)
#define CYCLES 0.5
#include "cpu/microkernel.h"

#define KERNEL(name) name##_int8_by_uint8
#define SUM_TYPE TYPE_INT32
#define A_TYPE TYPE_INT8
#define B_TYPE TYPE_UINT8
#define Lane uint32_t
#define MULTIPLY_ADD(sum, a, b) VNNI("vpdpbusd", sum, b, a)
#define CYCLES 0.5
#include "cpu/microkernel.h"

#define VNNI_MULTIPLY_ADDS &kernels_int16_pairs, &kernels_uint8_by_int8, &kernels_int8_by_uint8
