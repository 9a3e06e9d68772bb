// The regroup kernel: takes each result's sum from its group's matrix, and runs the epilogue with that
// group's inputs.
//
// Macros: CUTS_ROWS, else the groups cut the depth; SUMS_FORM; RUN.
#include "kernels/groups/clear.h"
#include "kernels/groups/cuts.h"
#include "kernels/groups/group_parameters.h"

KERNEL(256, 1) cgemm_regroup(PARAMETERS RegroupParameters parameters) {
  const GroupCuts *cuts = &parameters.cuts;
  Work work;
  const bool present = schedule_run(&work, &parameters.grid, RUN, 0, 0);
  follow_previous_kernel();
  if (!present) return;
  const int64_t group =
      CUTS_ROWS ? cuts_group_of(cuts, parameters.group_count, work.row) : work.batch.along[0];
  if (group == parameters.group_count) {
    epilogue_clear_run(&parameters.epilogue, &work, RUN);
    return;
  }
  work.batch.along[0] = group;
  const bool has_sums = parameters.sums.data && (CUTS_ROWS || cuts->starts[group] < cuts->starts[group + 1]);
  uint32_t words[RUN_WORDS(RUN, FORM_TYPE(SUMS_FORM))];
  UNROLL (i, COUNT_OF(words)) words[i] = 0;
  if (has_sums) {
    const MatrixView matrix = matrix_select(&parameters.sums, work.batch);
    run_fetch_from(words, &matrix, work.row, work.column, matrix.columns, RUN, SUMS_FORM);
  }
  EpilogueState epilogue;
  epilogue_open(&epilogue, &parameters.epilogue, &work, work.row, work.column);
  Scalar values[RUN];
  UNROLL (i, RUN)
    values[i] = epilogue_apply(&epilogue, run_value(words, i, SUMS_FORM, PRODUCT_TYPE), PRODUCT_TYPE, 0, i);
  epilogue_store(&epilogue, values, RUN, 0, 0);
}
