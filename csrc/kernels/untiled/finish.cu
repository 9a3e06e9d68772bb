// The finish kernel: adds partial sums in a fixed order and runs the epilogue. With no parts, the sum is
// zero.
//
// Macros: SUM_TYPE; SUMS_FORM, of the parts; RUN; CUTS, the CUT of groups of lines, or 0.
#include "kernels/groups/cuts.h"
#include "kernels/sink/epilogue.h"
#include "kernels/step.h"

KERNEL(256, 1) cgemm_finish(PARAMETERS FinishParameters parameters) {
  enum { AT_ONCE = 4 };
  const RunGrid *grid = &parameters.grid;
  Work work;
  bool present = schedule_run(&work, grid, RUN, 0, 0);
  const MatrixView first = matrix_select(&parameters.sums, work.batch);
  if (!step_begin(&parameters.condition)) return;
  if (CUTS) present &= cuts_find_group(&work, &parameters.cuts, CUTS == CUT_ROWS ? work.row : work.column);
  const int64_t parts = present ? parameters.parts : 0;

  Scalar sums[RUN];
  UNROLL (j, RUN) sums[j] = scalar_zero();
  ROLLED
  for (int64_t part = run_lane(grid); part < parts; part += AT_ONCE * run_lanes(grid)) {
    uint32_t words[AT_ONCE][RUN_WORDS(RUN, FORM_TYPE(SUMS_FORM))];
    UNROLL (i, AT_ONCE) {
      const int64_t index = part + i * run_lanes(grid);
      MatrixView slab = first;
      slab.data += index * parameters.part_stride;
      run_fetch_from(words[i], &slab, work.row, work.column, index < parts ? slab.columns : 0, RUN,
                     SUMS_FORM);
    }
    UNROLL (i, AT_ONCE)
      UNROLL (j, RUN) sums[j] = scalar_add(sums[j], run_value(words[i], j, SUMS_FORM, SUM_TYPE), SUM_TYPE);
  }
  epilogue_finish_run(&parameters.epilogue, grid, &work, present, sums, RUN, SUM_TYPE);
}
