// The direct kernel, for products that no tile fits: vectors and tiny matrices. A few lanes share the depth
// of one run of the result, and read the operands straight from global memory.
//
// Macros: SUM_TYPE, A_FORM and B_FORM; RUN. With a run of 1, b is taken as lines by depth, like a; with a
// longer one, as depth by lines. Either way, what a thread reads at once is a row.
#include "kernels/sink/epilogue.h"
#include "kernels/step.h"

// 16 bytes of a narrow operand at a time, where both are read along the depth.
enum { DEPTH_RUN = RUN == 1 ? MAXIMUM(4, 16 / MAXIMUM(FORM_BYTES(A_FORM), FORM_BYTES(B_FORM))) : 4 };

KERNEL(256, 1) cgemm_direct(PARAMETERS UntiledParameters parameters) {
  if (parameters.is_brief) admit_next_kernel();
  step_prefetch(parameters.prefetches, 2);
  const RunGrid *grid = &parameters.grid;
  Work work;
  const bool present = schedule_run(&work, grid, RUN, parameters.a.columns, parameters.part_depth);
  const MatrixView a = matrix_select(&parameters.a, work.batch), b = matrix_select(&parameters.b, work.batch);
  const int64_t end = present ? work.depth_end : 0;
  if (!step_begin(&parameters.condition)) return;

  Scalar sums[RUN];
  UNROLL (j, RUN) sums[j] = scalar_zero();
  ROLLED
  for (int64_t depth = work.depth_begin + run_lane(grid) * DEPTH_RUN; depth < end;
       depth += run_lanes(grid) * DEPTH_RUN) {
    uint32_t x[RUN_WORDS(DEPTH_RUN, FORM_TYPE(A_FORM))],
        y[DEPTH_RUN][RUN_WORDS(DEPTH_RUN, FORM_TYPE(B_FORM))];
    run_fetch_from(x, &a, work.row, depth, end, DEPTH_RUN, A_FORM);
    if (RUN == 1)
      run_fetch_from(y[0], &b, work.column, depth, end, DEPTH_RUN, B_FORM);
    else
      UNROLL (i, DEPTH_RUN)
        run_fetch_from(y[i], &b, depth + i, work.column, depth + i < end ? b.columns : 0, RUN, B_FORM);
    UNROLL (i, DEPTH_RUN)
      UNROLL (j, RUN)
        sums[j] =
            scalar_multiply_add(sums[j], run_value(x, i, A_FORM, SUM_TYPE),
                                run_value(y[RUN == 1 ? 0 : i], RUN == 1 ? i : j, B_FORM, SUM_TYPE), SUM_TYPE);
  }
  epilogue_finish_run(&parameters.epilogue, grid, &work, present, sums, RUN, SUM_TYPE);
}
