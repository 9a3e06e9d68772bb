// The parameters of the source of block-scaled float8. Host and GPU.
#pragma once
#include "core/coding.h"
#include "kernels/parameters.h"

enum { SCALE_RUN = 4 };  // Of float32 scales in a vector.

typedef struct {
  MatrixView view;                // Blocks of lines by blocks of the depth.
  Divisor lines;                  // In a block.
  int64_t first_line, last_line;  // Of the operand, from the start of its first block.
  int depth_shift;                // From a depth to its block.
} BlockScales;

typedef struct {
  BlockScales a, b;
} ScaledSource;
static_assert(sizeof(ScaledSource) <= SOURCE_WORDS * sizeof(uint64_t), "it is a source's parameters");
