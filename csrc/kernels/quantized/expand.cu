// The expand kernel: writes out the elements of a quantised array, for any other kernel to read.
//
// Macros: TO_FORM; RUN, which is 1 unless runs of EXPANDED_RUN each lie in a block; and those of codes.h.
#include "kernels/quantized/codes.h"
#include "kernels/schedule/runs.h"

KERNEL(256, 1) cgemm_expand(PARAMETERS ExpandParameters parameters) {
  Work work;
  const bool present = schedule_run(&work, &parameters.grid, RUN, 0, 0);
  const MatrixView to = matrix_select(&parameters.to, work.batch),
                   from = matrix_select(&parameters.from, work.batch);
  const Coding coding = coding_known(&parameters.coding);
  const CodedRow row = coding_locate(&coding, matrix_at(&from, work.row, work.column));
  follow_previous_kernel();
  if (!present) return;

  const ElementType type = coding_working_type(&coding, FORM_TYPE(TO_FORM));
  const int valid = shortened(to.columns - work.column);
  Scalar values[RUN];
#if RUN == 1
  values[0] = coded_element(&coding, &row, row.column, type);
#else
  codes_fetch(values, &coding, &row, row.column, RUN, valid, type);
#endif
  uint32_t words[RUN_WORDS(RUN, FORM_TYPE(TO_FORM))];
  run_encode(words, values, RUN, type, TO_FORM);
  const int64_t stride = form_column_stride(&to, TO_FORM);
  run_store(to.data + work.row * to.row_stride + work.column * stride, stride, words, RUN, valid, TO_FORM);
}
