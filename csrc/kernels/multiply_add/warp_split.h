// The multiply-add of mma.sync for split operands. A step takes 16 high halves and their 16 low ones.
#pragma once
#include "kernels/emulation/split_parameters.h"
#include "kernels/multiply_add/warp_fragment.h"

enum { STEP_DEPTH = 32 };

typedef struct {
  Blocks high, low;
} Fragment;

typedef struct {
  Accumulators sums, low;  // The second has the products of a high half and a low one, 2^11 too large.
} MultiplyAddState;

INLINE void fragment_copy(Fragment *fragment, WarpTile a, WarpTile b, int depth) {
  depth -= depth % (2 * SPLIT_GROUP) / 2;
  blocks_load(&fragment->high, a, b, depth), blocks_load(&fragment->low, a, b, depth + SPLIT_GROUP);
}

INLINE void multiply_add_begin(MultiplyAddState *state) {
  accumulators_clear(&state->sums), accumulators_clear(&state->low);
}

INLINE void multiply_add(MultiplyAddState *state, const Fragment *fragment) {
  UNROLL (i, WARP_ROWS / 16)
    UNROLL (j, WARP_COLUMNS / 8) {
      float high[4] = {0, 0, 0, 0};  // Tensor cores truncate as they add, so they do not keep this total.
      float *low = ACCUMULATOR_BLOCK(&state->low, 0, i, j);
      warp_multiply_floats(high, fragment->high.a[i], blocks_b(&fragment->high, j), TYPE_FLOAT16);
      warp_multiply_floats(low, fragment->low.a[i], blocks_b(&fragment->high, j), TYPE_FLOAT16);
      warp_multiply_floats(low, fragment->high.a[i], blocks_b(&fragment->low, j), TYPE_FLOAT16);
      UNROLL (word, 4) ACCUMULATOR_BLOCK(&state->sums, 0, i, j)[word] += high[word];
    }
}

INLINE void multiply_add_end(MultiplyAddState *state) {
  UNROLL (i, THREAD_ROWS)
    UNROLL (j, THREAD_COLUMNS)
      ACCUMULATOR(&state->sums, 0, i, j) =
          fmaf(ACCUMULATOR(&state->low, 0, i, j), 0x1p-11f, ACCUMULATOR(&state->sums, 0, i, j));
}
