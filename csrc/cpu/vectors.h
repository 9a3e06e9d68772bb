// What loops over the compiler's vector types need.
#pragma once
#include "core/platform.h"

// SHUFFLE(x, y, indices): lanes chosen from two vectors, y's being numbered after x's.
#ifdef __clang__
#define SHUFFLE(x, y, indices)                                               \
  ({                                                                         \
    const __typeof__(x) both[2] = {x, y};                                    \
    __typeof__((x) + (y)) chosen = {0};                                      \
    const int lanes = sizeof chosen / sizeof chosen[0];                      \
    for (int lane = 0; lane < lanes; lane++)                                 \
      chosen[lane] = both[(indices)[lane] / lanes][(indices)[lane] % lanes]; \
    chosen;                                                                  \
  })
#else
#define SHUFFLE __builtin_shuffle
#endif

// Loops over a fragment must unroll, or it would live in memory.
#define UNROLLED _Pragma("GCC unroll 16")
