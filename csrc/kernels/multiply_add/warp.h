// The multiply-adds of mma.sync for operands of up to 32 bits. All are 32 bytes deep and fed by ldmatrix.
#pragma once
#include "kernels/accumulators.h"
#include "kernels/instructions/warp_matrix.h"
#include "kernels/operand_layouts.h"

// A split step takes 16 high halves and their 16 low ones.
enum { HALVES = ARITHMETIC == ARITHMETIC_SPLIT ? 2 : 1, STEP_DEPTH = HALVES * 32 / TYPE_BYTES(A_TYPE) };

typedef struct {
  uint32_t a[HALVES][WARP_ROWS / 16][4], b[HALVES][WARP_COLUMNS / 16][4];
} Fragment;

typedef struct {
  Accumulators sums;
  Accumulators low;  // Split: the products of a high half and a low one, 2^11 too large.
} MultiplyAdd;

// Loads 16 lines by 32 bytes: a's as one operand of the instruction, b's as two.
INLINE void block_load(uint32_t words[4], WarpTile share, Layout layout, int line, int depth, bool is_b) {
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

INLINE void fragment_copy(Fragment *fragment, WarpTile a, WarpTile b, int depth) {
  if (HALVES == 2) depth -= depth % (2 * SPLIT_GROUP) / 2;
  UNROLL (half, HALVES) {
    UNROLL (i, WARP_ROWS / 16)
      block_load(fragment->a[half][i], a, a_layout(), 16 * i, depth + half * SPLIT_GROUP, false);
    UNROLL (j, WARP_COLUMNS / 16)
      block_load(fragment->b[half][j], b, b_layout(), 16 * j, depth + half * SPLIT_GROUP, true);
  }
}

INLINE void multiply_add_begin(MultiplyAdd *state) {
  accumulators_clear(&state->sums), accumulators_clear(&state->low);
}

INLINE void multiply_add(MultiplyAdd *state, const Fragment *fragment) {
  UNROLL (i, WARP_ROWS / 16)
    UNROLL (j, WARP_COLUMNS / 8) {
      Real *sums = ACCUMULATOR_BLOCK(&state->sums, 0, i, j);
      const uint32_t *a = fragment->a[0][i], *b = fragment->b[0][j / 2] + j % 2 * 2;
#if ARITHMETIC == ARITHMETIC_INTEGER
      warp_multiply_integers(sums, a, b, A_TYPE, B_TYPE);
#elif ARITHMETIC == ARITHMETIC_SPLIT
      float high[4] = {0, 0, 0, 0};  // Tensor cores truncate as they add, so they do not keep this total.
      warp_multiply_floats(high, a, b, TYPE_FLOAT16);
      warp_multiply_floats(ACCUMULATOR_BLOCK(&state->low, 0, i, j), fragment->a[1][i], b, TYPE_FLOAT16);
      warp_multiply_floats(ACCUMULATOR_BLOCK(&state->low, 0, i, j), a, fragment->b[1][j / 2] + j % 2 * 2,
                           TYPE_FLOAT16);
      UNROLL (word, 4) sums[word] += high[word];
#else
      warp_multiply_floats(sums, a, b, A_TYPE);
#endif
    }
}

INLINE void multiply_add_end(MultiplyAdd *state) {
#if ARITHMETIC == ARITHMETIC_SPLIT
  UNROLL (i, THREAD_ROWS)
    UNROLL (j, THREAD_COLUMNS)
      ACCUMULATOR(&state->sums, 0, i, j) =
          fmaf(ACCUMULATOR(&state->low, 0, i, j), 0x1p-11f, ACCUMULATOR(&state->sums, 0, i, j));
#else
  (void)state;
#endif
}
