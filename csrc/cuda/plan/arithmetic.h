// Which multiply-adds may serve a problem on a GPU, and in which types.
#pragma once
#include "core/problem.h"
#include "cuda/hardware.h"
#include "kernels/parameters.h"

typedef struct {
  const char *name;
  const char *warp_header, *warpgroup_header;  // For the portable kernel and for Hopper's.
  int pieces;  // That stand for each value. Of their products, only the least is left out.
} Arithmetic;

extern const Arithmetic arithmetics[ARITHMETIC_COUNT];

bool arithmetic_serves(int arithmetic, const Hardware *hardware, const Problem *problem);

// The types in which it finds an operand of `type` in shared memory, and keeps its sums.
ElementType arithmetic_shared_type(int arithmetic, const Problem *problem, ElementType type);
ElementType arithmetic_sum_type(int arithmetic, const Problem *problem);

// The most depth that its sums can take in one part.
int64_t arithmetic_deepest_part(int arithmetic, const Problem *problem);
