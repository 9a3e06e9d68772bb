// The pack kernel: copies matrices through Convert, into the forms that the tuned main loops take.
//
// A thread writes RUN neighbours of a row. To transpose, neighbouring lanes take neighbouring rows, so that
// loads and stores both fill whole sectors with no trip through shared memory.
//
// Macros: TO_FORM, FROM_FORM, RUN.
#include "kernels/run.h"
#include "kernels/schedule/runs.h"
#include "kernels/step.h"

#define SIGN_FLAGS(form) (FORM_FLAGS(form) & (ELEMENT_CONJUGATED | ELEMENT_NEGATED))

KERNEL(256, 1) cgemm_pack(PARAMETERS PackParameters parameters) {
  step_prefetch(&parameters.prefetch, 1);
  Work work;
  const bool present = schedule_run(&work, &parameters.grid, RUN, 0, 0);
  const MatrixView to = matrix_select(&parameters.to, work.batch),
                   from = matrix_select(&parameters.from, work.batch);
  const int64_t row = work.row * run_lanes(&parameters.grid) + run_lane(&parameters.grid);
  if (!step_begin(&parameters.condition) || !present || row >= to.rows) return;

  uint32_t fetched[RUN_WORDS(RUN, FORM_TYPE(FROM_FORM))], converted[RUN_WORDS(RUN, FORM_TYPE(TO_FORM))];
  run_fetch_from(fetched, &from, row, work.column, from.columns, RUN, FROM_FORM);
  Scalar values[RUN];
  UNROLL (i, RUN) values[i] = run_value(fetched, i, FROM_FORM, FORM_TYPE(FROM_FORM));
  run_encode(converted, values, RUN, FORM_TYPE(FROM_FORM), TO_FORM);
  const bool unchanged =
      FORM_TYPE(FROM_FORM) == FORM_TYPE(TO_FORM) && SIGN_FLAGS(FROM_FORM) == SIGN_FLAGS(TO_FORM);
  const int64_t stride = form_column_stride(&to, TO_FORM);
  run_store(to.data + row * to.row_stride + work.column * stride, stride, unchanged ? fetched : converted,
            RUN, shortened(to.columns - work.column), TO_FORM);
}
