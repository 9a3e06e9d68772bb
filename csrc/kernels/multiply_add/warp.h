// The multiply-add of mma.sync for 8-bit integers, 16-bit floats and TF32.
#pragma once
#include "kernels/multiply_add/warp_fragment.h"

enum { STEP_DEPTH = 32 / TYPE_BYTES(A_TYPE) };

typedef Blocks Fragment;
#define fragment_copy blocks_load

typedef struct {
  Accumulators sums;
} MultiplyAddState;

#define multiply_add_begin(state) accumulators_clear(&(state)->sums)
#define multiply_add_end(state)

INLINE void multiply_add(MultiplyAddState *state, const Fragment *fragment) {
  UNROLL (i, WARP_ROWS / 16)
    UNROLL (j, WARP_COLUMNS / 8) {
      Real *sums = ACCUMULATOR_BLOCK(&state->sums, 0, i, j);
#if TYPE_IS_INTEGER(A_TYPE)
      warp_multiply_integers(sums, fragment->a[i], blocks_b(fragment, j), A_TYPE, B_TYPE);
#else
      warp_multiply_floats(sums, fragment->a[i], blocks_b(fragment, j), A_TYPE);
#endif
    }
}
