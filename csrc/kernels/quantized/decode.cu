// The decode kernel: quantised weights by a few vectors. Lanes share a line of weights, decode it in
// registers, and multiply it by RUN lines of b.
//
// Macros: RUN; B_FORM; GROUPED, when each line of b has the weights of its group; and those of codes.h.
#include "kernels/groups/cuts.h"
#include "kernels/quantized/codes.h"
#include "kernels/sink/epilogue.h"

KERNEL(256, 1) cgemm_decode(PARAMETERS DecodeParameters parameters) {
  const RunGrid *grid = &parameters.grid;
  Work work;
  bool present = schedule_run(&work, grid, RUN, 0, 0);
  follow_previous_kernel();
  if (GROUPED) present &= cuts_find_group(&work, &parameters.cuts, work.column);

  const MatrixView a = matrix_select(&parameters.a, work.batch), b = matrix_select(&parameters.b, work.batch);
  const Coding coding = coding_known(&parameters.coding);
  const CodedRow row = coding_locate(&coding, matrix_at(&a, work.row, 0));
  const int64_t end = present ? a.columns : 0;
  Scalar sums[RUN];
  UNROLL (j, RUN) sums[j] = scalar_zero();
  ROLLED
  for (int64_t depth = run_lane(grid) * DECODED_RUN; depth < end; depth += run_lanes(grid) * DECODED_RUN) {
    uint32_t x[RUN][RUN_WORDS(DECODED_RUN, FORM_TYPE(B_FORM))];
    UNROLL (j, RUN)  // Past the last line, it stands in for those whose sums are not stored.
      run_fetch_from(x[j], &b, MINIMUM(work.column + j, b.rows - 1), depth, end, DECODED_RUN, B_FORM);
    Scalar weights[DECODED_RUN];
    codes_fetch(weights, &coding, &row, row.column + depth, DECODED_RUN, shortened(end - depth),
                TYPE_FLOAT32);
    UNROLL (i, DECODED_RUN)
      UNROLL (j, RUN)
        sums[j] =
            scalar_multiply_add(sums[j], weights[i], run_value(x[j], i, B_FORM, TYPE_FLOAT32), TYPE_FLOAT32);
  }
  epilogue_finish_run(&parameters.epilogue, grid, &work, present, sums, RUN, TYPE_FLOAT32);
}
