// The loops around a unit that multiplies whole blocks: AMX, or the bfloat16 dot products of AVX-512.
//
// Both take rows of a, and panels of b in which each 32-bit word is a group of one column's values. A wide
// integer is cut into slices of bytes, laid one after another along the depth: a's from the lowest, and b's
// from the highest. The products that share a power of 256 are then one contiguous stretch of each.
#pragma once
#include "cpu/multiply_add.h"

#define BLOCKS_TARGET __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,fma")))

enum {
  BLOCK_STEPS = CACHE_LINE / 4,  // The depth is padded with zeros to a multiple of this.
  PANEL_STEP_BYTES = 4 * BLOCK_SIDE,
};

void blocks_fetch_a(Strip *strip, const MultiplyAdd *multiply_add, const MatrixView *band, char *scratch);
void blocks_fetch_b(Strip *strip, const MultiplyAdd *multiply_add, const MatrixView *block, char *scratch);
void blocks_multiply(const Strip *strip, const MultiplyAdd *multiply_add, int rows);

// Of the 16 lanes from `first` on, those before `count`.
INLINE uint16_t lanes_before(int64_t count, int64_t first) {
  return (uint16_t)((1u << MINIMUM(MAXIMUM(count - first, 0), 16)) - 1);
}

#define BLOCK_MULTIPLY_ADD(a, b, sum, values, step_cycles, block_loops, kernel) \
  {.a_type = (a),                                                               \
   .b_type = (b),                                                               \
   .sum_type = (sum),                                                           \
   .group = (values),                                                           \
   .vector_columns = 16,                                                        \
   .panel_columns = BLOCK_SIDE,                                                 \
   .cycles = (step_cycles),                                                     \
   .outer = {.most_rows = BLOCK_SIDE},                                          \
   .loops = &(block_loops),                                                     \
   .block = (kernel)}
