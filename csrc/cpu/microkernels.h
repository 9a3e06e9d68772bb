// An instruction set's table MULTIPLY_ADDS, made from its MULTIPLY_ADD_FLOAT32 and the like.

#define KERNEL(name) name##_float32
#define SUM_TYPE TYPE_FLOAT32
#define Lane float
#define MULTIPLY_ADD MULTIPLY_ADD_FLOAT32
#define CYCLES 0.5
#include "cpu/microkernel.h"

#define KERNEL(name) name##_float64
#define SUM_TYPE TYPE_FLOAT64
#define Lane double
#define MULTIPLY_ADD MULTIPLY_ADD_FLOAT64
#define CYCLES 0.5
#include "cpu/microkernel.h"

#define KERNEL(name) name##_complex64
#define SUM_TYPE TYPE_COMPLEX64
#define Lane float
#define MULTIPLY_ADD MULTIPLY_ADD_FLOAT32
#define CYCLES 0.5
#include "cpu/microkernel.h"

#define KERNEL(name) name##_complex128
#define SUM_TYPE TYPE_COMPLEX128
#define Lane double
#define MULTIPLY_ADD MULTIPLY_ADD_FLOAT64
#define CYCLES 0.5
#include "cpu/microkernel.h"

// Unsigned lanes wrap, which gives the right bits for either sign.
#define KERNEL(name) name##_int32
#define SUM_TYPE TYPE_INT32
#define Lane uint32_t
#define MULTIPLY_ADD MULTIPLY_ADD_INT32
#define CYCLES 1.5
#include "cpu/microkernel.h"

#define KERNEL(name) name##_int64
#define SUM_TYPE TYPE_INT64
#define Lane uint64_t
#define MULTIPLY_ADD MULTIPLY_ADD_INT64
#define CYCLES 3.0
#include "cpu/microkernel.h"

#ifdef VPMADDWD
#define KERNEL(name) name##_int16_pairs
#define A_TYPE TYPE_INT16
#define B_TYPE TYPE_INT16
#define MULTIPLY_ADD VPMADDWD
#define CYCLES 0.8
#include "cpu/microkernel.h"
#define PAIRS &kernels_int16_pairs
#else
#define PAIRS NULL
#endif

const MultiplyAdds MULTIPLY_ADDS = {&kernels_float32,
                                    &kernels_float64,
                                    &kernels_complex64,
                                    &kernels_complex128,
                                    &kernels_int32,
                                    &kernels_int64,
                                    PAIRS};
