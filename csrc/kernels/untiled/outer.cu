// The outer kernel, for sums of a few outer products, which take the time of their stores. A thread keeps its
// columns of b in registers and walks down a strip of rows, so a warp writes whole rows however they are
// aligned.
//
// Macros: SUM_TYPE, A_FORM and B_FORM; DEPTH, the whole of k; RUN. b is taken as depth by lines.
#include "kernels/sink/epilogue.h"
#include "kernels/step.h"

// More warps hide more waits for a, as long as the values in flight still fit their registers.
enum { WORDS = (DEPTH * (RUN + OUTER_ROWS) + RUN * OUTER_ROWS) * TYPE_BYTES(SUM_TYPE) / 4 };

KERNEL(256, WORDS <= 40 ? 4 : WORDS <= 96 ? 2 : 1) cgemm_outer(PARAMETERS UntiledParameters parameters) {
  step_prefetch(parameters.prefetches, 2);
  Work work;
  const bool present = schedule_run(&work, &parameters.grid, RUN, 0, 0);
  work.row *= parameters.strip_rows;
  const MatrixView b = matrix_select(&parameters.b, work.batch);
  if (!step_begin(&parameters.condition) || !present) return;

  uint32_t y[DEPTH][RUN_WORDS(RUN, FORM_TYPE(B_FORM))];
  UNROLL (depth, DEPTH) run_fetch_from(y[depth], &b, depth, work.column, b.columns, RUN, B_FORM);
  EpilogueState epilogue;
  epilogue_open(&epilogue, &parameters.epilogue, &work, work.row, work.column);
  const Window strip = window_open(&parameters.a, A_FORM, work.batch, work.row, 0);
  const int rows = MINIMUM(parameters.strip_rows, epilogue.rows);
  ROLLED
  for (int top = 0; top < rows; top += OUTER_ROWS) {
    Scalar values[OUTER_ROWS][RUN];
    UNROLL (i, OUTER_ROWS) {
      uint32_t x[RUN_WORDS(DEPTH, FORM_TYPE(A_FORM))];
      run_fetch(x, window_at(&strip, lesser(top + i, rows - 1), 0), strip.column_stride, DEPTH, DEPTH,
                A_FORM);
      UNROLL (j, RUN) {
        Scalar sum = scalar_zero();
        UNROLL (depth, DEPTH)
          sum = scalar_multiply_add(sum, run_value(x, depth, A_FORM, SUM_TYPE),
                                    run_value(y[depth], j, B_FORM, SUM_TYPE), SUM_TYPE);
        sum = scalar_add(sum, scalar_zero(), SUM_TYPE);  // No sum is -0, as in the portable kernel.
        values[i][j] = epilogue_apply(&epilogue, sum, SUM_TYPE, top + i, j);
      }
    }
    UNROLL (i, OUTER_ROWS) epilogue_store(&epilogue, values[i], RUN, top + i, 0);
  }
}
