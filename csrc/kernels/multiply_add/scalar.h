// The multiply-add of each thread's own arithmetic units: an outer product for every step of the depth.
#pragma once
#include "kernels/loops/operand_layouts.h"
#include "kernels/multiply_add/accumulators.h"

enum { STEP_DEPTH = 1 };

typedef struct {
  Real a[PLANES][THREAD_ROWS], b[PLANES][THREAD_COLUMNS];
} Fragment;

typedef struct {
  Accumulators sums;
} MultiplyAddState;

// Lines are contiguous in shared memory, so a run of them is one load.
INLINE void fragment_copy(Fragment *fragment, WarpTile a, WarpTile b, int depth) {
  uint32_t words[4];
  UNROLL (i, THREAD_ROWS) {
    if (i % ROW_RUN == 0)
      run_fetch(words, warp_tile_at(a, a_layout(), lane_row(), 0, row_offset(i), depth), 0, ROW_RUN, ROW_RUN,
                A_TYPE | FORM_VECTORS);
    UNROLL (plane, PLANES)
      fragment->a[plane][i] = scalar_plane(run_value(words, i % ROW_RUN, A_TYPE, SUM_TYPE), plane);
  }
  UNROLL (j, THREAD_COLUMNS) {
    if (j % COLUMN_RUN == 0)
      run_fetch(words, warp_tile_at(b, b_layout(), lane_column(), 0, column_offset(j), depth), 0, COLUMN_RUN,
                COLUMN_RUN, B_TYPE | FORM_VECTORS);
    UNROLL (plane, PLANES)
      fragment->b[plane][j] = scalar_plane(run_value(words, j % COLUMN_RUN, B_TYPE, SUM_TYPE), plane);
  }
}

INLINE Real real_multiply_add(Real x, Real y, Real sum) {
  if (TYPE_IS_INTEGER(SUM_TYPE)) return sum + x * y;
  if (TYPE_IS_DOUBLE(SUM_TYPE)) return (Real)fma((double)x, (double)y, (double)sum);
  return (Real)fmaf((float)x, (float)y, (float)sum);
}

#define multiply_add_begin(state) accumulators_clear(&(state)->sums)
#define multiply_add_end(state)

INLINE void multiply_add(MultiplyAddState *state, const Fragment *fragment) {
  UNROLL (p, PLANES)
    UNROLL (q, PLANES)
      UNROLL (i, THREAD_ROWS)
        UNROLL (j, THREAD_COLUMNS) {
          Real *sum = &ACCUMULATOR(&state->sums, p ^ q, i, j);
          *sum = real_multiply_add(p & q ? -fragment->a[p][i] : fragment->a[p][i], fragment->b[q][j], *sum);
        }
}
