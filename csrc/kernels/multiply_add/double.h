// The multiply-add of the float64 tensor cores. float32 operands stay as they are in shared memory, and are
// widened as they leave it.
//
// Complex operands go to the instruction in the registers that they were loaded into, since moving them would
// stall it: the 16 rows of a block are both parts of 8 of a's, and each part of b has sums of its own.
#pragma once
#include "kernels/instructions/warp_matrix.h"
#include "kernels/loops/shared_layout.h"
#include "kernels/multiply_add/accumulators.h"

enum {
  // The deeper instruction wants two of b's values side by side, where a complex b has the two parts of one.
  STEP_DEPTH = TYPE_IS_COMPLEX(B_TYPE) ? 4 : 8,
  A_IS_COMPLEX = TYPE_IS_COMPLEX(A_TYPE),
  A_BLOCKS = WARP_ROWS / (A_IS_COMPLEX ? 8 : 16),
  B_BLOCKS = WARP_COLUMNS / 8,
  B_PARTS = 1 + TYPE_IS_COMPLEX(B_TYPE),
};

typedef struct {
  double a[A_BLOCKS][STEP_DEPTH / 2], b[B_PARTS][B_BLOCKS][STEP_DEPTH / 4];
} Fragment;

typedef struct {
  Accumulators sums;
  double products[B_PARTS][A_BLOCKS][B_BLOCKS][4];
} MultiplyAddState;

// The lane's element of the 8 x 4 block at (line, depth).
INLINE Scalar block_element(WarpTile share, StageLayout layout, int line, int depth) {
  const int lane = thread_index() % 32;
  uint32_t words[4];
  run_fetch(words, warp_tile_at(share, layout, lane / 4, lane % 4, line, depth), 0, 1, 1,
            layout.type | FORM_VECTORS);
  return run_value(words, 0, layout.type, SUM_TYPE);
}

INLINE void fragment_copy(Fragment *fragment, WarpTile a, WarpTile b, int depth) {
  UNROLL (i, A_BLOCKS)
    UNROLL (word, STEP_DEPTH / 2) {
      const Scalar value =
          block_element(a, a_layout(), 8 * (A_IS_COMPLEX ? i : 2 * i + word % 2), depth + word / 2 * 4);
      fragment->a[i][word] = scalar_plane(value, A_IS_COMPLEX ? word % 2 : 0);
    }
  UNROLL (j, B_BLOCKS)
    UNROLL (word, STEP_DEPTH / 4) {
      const Scalar value = block_element(b, b_layout(), 8 * j, depth + word * 4);
      UNROLL (part, B_PARTS) fragment->b[part][j][word] = scalar_plane(value, part);
    }
}

INLINE void multiply_add_begin(MultiplyAddState *state) {
  UNROLL (part, B_PARTS)
    UNROLL (i, A_BLOCKS)
      UNROLL (j, B_BLOCKS)
        UNROLL (word, 4) state->products[part][i][j][word] = 0;
}

INLINE void multiply_add(MultiplyAddState *state, const Fragment *fragment) {
  UNROLL (j, B_BLOCKS)
    UNROLL (part, B_PARTS)
      UNROLL (i, A_BLOCKS)
        warp_multiply_doubles(state->products[part][i][j], fragment->a[i], fragment->b[part][j], STEP_DEPTH);
}

// The sums of a part of a's row i by a part of b's column j.
INLINE double product_of_parts(const MultiplyAddState *state, int a_part, int i, int b_part, int j) {
  if (a_part > A_IS_COMPLEX || b_part >= B_PARTS) return 0;
  return state
      ->products[b_part][A_IS_COMPLEX ? i : i / 2][j / 2][2 * (A_IS_COMPLEX ? a_part : i % 2) + j % 2];
}

INLINE void multiply_add_end(MultiplyAddState *state) {
  UNROLL (i, THREAD_ROWS)
    UNROLL (j, THREAD_COLUMNS) {
      ACCUMULATOR(&state->sums, PLANES - 1, i, j) =
          product_of_parts(state, 0, i, 1, j) + product_of_parts(state, 1, i, 0, j);
      ACCUMULATOR(&state->sums, 0, i, j) =
          product_of_parts(state, 0, i, 0, j) - product_of_parts(state, 1, i, 1, j);
    }
}
