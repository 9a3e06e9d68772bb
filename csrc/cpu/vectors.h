// What loops over the compiler's vector types need.
#pragma once
#include "core/platform.h"

// UNROLLED: loops over a fragment must unroll, or it would live in memory.
// SHUFFLE(x, y, indices): lanes chosen from two vectors, y's being numbered after x's.
#ifdef __clang__
// Given a count, clang would unroll before inlining has made the bounds constant.
#define UNROLLED _Pragma("clang loop unroll(full)")
#define SHUFFLE(x, y, indices)                                                  \
  ({                                                                            \
    const __typeof__((x) + (y)) from_x = (x), from_y = (y), places = (indices); \
    __typeof__((x) + (y)) chosen = {0};                                         \
    const int lanes = sizeof chosen / sizeof chosen[0];                         \
    UNROLLED for (int lane = 0; lane < lanes; lane++) {                         \
      const int place = places[lane] & (lanes - 1);                             \
      chosen[lane] = places[lane] < lanes ? from_x[place] : from_y[place];      \
    }                                                                           \
    chosen;                                                                     \
  })
#else
#define UNROLLED _Pragma("GCC unroll 16")
#define SHUFFLE __builtin_shuffle
#endif
