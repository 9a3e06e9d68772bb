// What mma.sync takes of operands of up to 32 bits: 32 bytes of depth, through ldmatrix.
#pragma once
#include "kernels/instructions/warp_matrix.h"
#include "kernels/loops/operand_layouts.h"
#include "kernels/multiply_add/accumulators.h"

typedef struct {
  uint32_t a[WARP_ROWS / 16][4], b[WARP_COLUMNS / 16][4];
} Blocks;

// Loads 16 lines by 32 bytes: a's as one operand of the instruction, b's as two.
INLINE void block_load(uint32_t words[4], WarpTile share, StageLayout layout, int line, int depth,
                       bool is_b) {
  const int matrix = thread_index() % 32 / 8, row = thread_index() % 8;
  const int first_line = 8 * (is_b ? matrix / 2 : matrix % 2);
  const int first_depth = 16 / TYPE_BYTES(layout.type) * (is_b ? matrix % 2 : matrix / 2);
  const bool transposed = !layout.depth_major;
  matrices_load(words,
                warp_tile_at(share, layout, first_line + !transposed * row, first_depth + transposed * row,
                             line, depth),
                transposed);
  if (ARITHMETIC == ARITHMETIC_TF32)
    UNROLL (i, 4) words[i] = round_to_tf32(words[i]);
}

INLINE void blocks_load(Blocks *blocks, WarpTile a, WarpTile b, int depth) {
  UNROLL (i, WARP_ROWS / 16) block_load(blocks->a[i], a, a_layout(), 16 * i, depth, false);
  UNROLL (j, WARP_COLUMNS / 16) block_load(blocks->b[j], b, b_layout(), 16 * j, depth, true);
}

// b's operand for the jth 8 columns.
INLINE const uint32_t *blocks_b(const Blocks *blocks, int j) {
  return blocks->b[j / 2] + j % 2 * 2;
}
