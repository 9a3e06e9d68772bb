// The table MULTIPLY_ADDS for VNNI, at either width. The includer defines ENCODING, the instructions' prefix.

#define KERNEL(name) name##_int16_pairs
#define A_TYPE TYPE_INT16
#define B_TYPE TYPE_INT16
#define MULTIPLY_ADD(sum, a, b) VPDPWSSD(sum, a, b)
#define CYCLES 0.5
#include "cpu/microkernel.h"

#define KERNEL(name) name##_uint8_by_int8
#define A_TYPE TYPE_UINT8
#define B_TYPE TYPE_INT8
#define MULTIPLY_ADD(sum, a, b) VPDPBUSD(sum, a, b)
#define CYCLES 0.5
#include "cpu/microkernel.h"

#define KERNEL(name) name##_int8_by_uint8
#define A_TYPE TYPE_INT8
#define B_TYPE TYPE_UINT8
#define MULTIPLY_ADD(sum, a, b) VPDPBUSD(sum, b, a)
#define CYCLES 0.5
#include "cpu/microkernel.h"

const VnniMultiplyAdds MULTIPLY_ADDS = {&kernels_int16_pairs, &kernels_uint8_by_int8, &kernels_int8_by_uint8};
