// What a header needs in order to compile both as host C and under NVRTC, which has no standard library.
#pragma once

#ifdef __CUDACC_RTC__
typedef signed char int8_t;
typedef unsigned char uint8_t;
typedef short int16_t;
typedef unsigned short uint16_t;
typedef int int32_t;
typedef unsigned uint32_t;
typedef long long int64_t;
typedef unsigned long long uint64_t;
#define INLINE static __device__ __forceinline__
#define OUT_OF_LINE inline __device__ __noinline__
#define ALIGNED(bytes) __align__(bytes)
#else
#include <assert.h>
#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#define INLINE static inline __attribute__((always_inline))
#define OUT_OF_LINE static __attribute__((noinline, unused))
#define ALIGNED(bytes) __attribute__((aligned(bytes)))
#endif

// Macros, so that they serve every integer type and constant expressions. They evaluate arguments twice.
#define MINIMUM(x, y) ((x) < (y) ? (x) : (y))
#define MAXIMUM(x, y) ((x) > (y) ? (x) : (y))
#define DIVIDE_UP(x, y) (((x) + (y) - 1) / (y))
#define ROUND_UP(x, y) (DIVIDE_UP(x, y) * (y))
#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))
