// The slim kernel's parameters, and its use of shared memory. Host and GPU.
#pragma once
#include "kernels/parameters.h"

enum {
  SLIM_STEP_BYTES = 64,  // Of each line: a vector for each of the four lanes that share it.
  SLIM_MOST_WARPS = 16,  // Of a block, and all that a multiprocessor's registers are sure to hold.
  SLIM_BARRIER_BYTES = 8,
};

// A warp's sums lie in shared memory by narrow line, padded against bank conflicts.
#define SLIM_PITCH(wide_lines, sum_bytes) ((wide_lines) + 16 / (sum_bytes))

typedef struct {
  Prefetch prefetches[2];
  bool is_brief;
  Batch batch;
  MatrixView wide, narrow;  // The operands with more and with fewer lines, as lines by depth.
  bool turned;              // Whether the wide one is b.
  int64_t tiles, part_depth;
  Divisor narrow_tiles, wide_tiles, parts;
  int teams;          // A block's tiles,
  int layer_shift;    // with 2^layer_shift warps for each.
  int cluster_shift;  // 2^cluster_shift blocks have the same tiles.
  EpilogueParameters epilogue;
} SlimParameters;
