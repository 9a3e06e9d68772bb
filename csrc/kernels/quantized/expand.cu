// The expand kernel: writes out the elements of a quantised array, for any other kernel to read. Lanes share
// a stretch of a row, and each takes EXPANDED_RUNS runs of it, which share the cost of finding the row.
//
// Macros: TO_FORM; RUN, which is 1 unless runs of EXPANDED_RUN each lie in a block; and those of codes.h.
#include "kernels/quantized/codes.h"
#include "kernels/schedule/runs.h"

KERNEL(256, 1) cgemm_expand(PARAMETERS ExpandParameters parameters) {
  const int step = RUN * run_lanes(&parameters.grid);
  Work work;
  const bool present = schedule_run(&work, &parameters.grid, EXPANDED_RUNS * step, 0, 0);
  work.column += RUN * run_lane(&parameters.grid);
  const MatrixView to = matrix_select(&parameters.to, work.batch),
                   from = matrix_select(&parameters.from, work.batch);
  const Coding coding = coding_known(&parameters.coding);
  const CodedRow row = coding_locate(&coding, matrix_at(&from, work.row, 0));
  follow_previous_kernel();
  const int left = present ? shortened(to.columns - work.column) : 0;

  const ElementType type = coding_working_type(&coding, FORM_TYPE(TO_FORM));
  uint32_t words[EXPANDED_RUNS][RUN_WORDS(RUN, FORM_TYPE(TO_FORM))];
  UNROLL (i, EXPANDED_RUNS) {
    if (i * step >= left) break;
    const int64_t column = work.column + i * step;
    Scalar values[RUN];
#if RUN == 1  // The view's rows may then run along any axis of the array.
    const CodedRow own = coding_locate(&coding, matrix_at(&from, work.row, column));
    values[0] = coded_element(&coding, &own, own.column, type);
#else
    codes_fetch(values, &coding, &row, row.column + column, RUN, left - i * step, type);
#endif
    run_encode(words[i], values, RUN, type, TO_FORM);
  }
  const int64_t stride = form_column_stride(&to, TO_FORM);
  UNROLL (i, EXPANDED_RUNS)
    if (i * step < left)
      run_store(to.data + work.row * to.row_stride + (work.column + i * step) * stride, stride, words[i], RUN,
                left - i * step, TO_FORM);
}
