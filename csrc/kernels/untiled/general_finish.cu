// The stand-in for every finish kernel, and for the epilogue of every other. Only the program is compiled in:
// types, strides and scaling are read at run time. A few lanes make one result, in finish.cu's order.
//
// Macros: PROGRAM_LENGTH, and with a program EPILOGUE_TYPE, PROGRAM(INSTRUCTION) and PROGRAM_TYPE.
#include "kernels/groups/cuts.h"
#include "kernels/run.h"
#include "kernels/schedule/runs.h"
#include "kernels/sink/program.h"
#include "kernels/sink/scaling.h"
#include "kernels/step.h"

// With types that are no constants, each copy of it would be long.
OUT_OF_LINE Scalar any_load(const char *address, ElementType type, ElementFlags flags, ElementType to) {
  return scalar_load(address, type, flags, to);
}

INLINE char *element_of(const MatrixView *view, const Work *work) {
  return matrix_at(view, work->row, work->column) + matrix_batch_offset(view, work->batch);
}

INLINE Scalar element_read(const MatrixView *view, const Work *work, int64_t offset, ElementType to) {
  return view->data ? any_load(element_of(view, work) + offset, view->type, view->flags, to) : scalar_zero();
}

INLINE Scalar factor_read(const Coefficient *factor, ElementType to) {
  return factor->address ? any_load(factor->address, factor->type, factor->flags, to) : factor->value;
}

KERNEL(256, 1) cgemm_general_finish(PARAMETERS FinishParameters parameters) {
  const RunGrid *grid = &parameters.grid;
  const EpilogueParameters *given = &parameters.epilogue;
  const ElementType sum_type = parameters.sum_type;
  Work work;
  bool present = schedule_run(&work, grid, 1, 0, 0);
  if (!step_begin(&parameters.condition)) return;
  if (parameters.cuts.starts)
    present &= cuts_find_group(&work, &parameters.cuts, parameters.cuts_columns ? work.column : work.row);

  Scalar sum = scalar_zero();
  ROLLED
  for (int64_t part = run_lane(grid); present && part < parameters.parts; part += run_lanes(grid)) {
    const Scalar term = element_read(&parameters.sums, &work, part * parameters.part_stride, sum_type);
    sum = parameters.whole ? term : scalar_add(sum, term, sum_type);
  }
  sum = lanes_sum(sum, sum_type, run_lanes(grid));
  if (!present || run_lane(grid) > 0) return;

  ElementType type = parameters.epilogue_type;
  const Scaling how = {type, parameters.scaled,         given->c.data != 0,
                       true, given->alpha.address != 0, given->beta.address != 0};
  Scalar value = linear_scaling(how, factor_read(&given->alpha, type), scalar_convert(sum, sum_type, type),
                                factor_read(&given->beta, type), element_read(&given->c, &work, 0, type));
#if PROGRAM_LENGTH > 0
#define READ_ARGUMENT(index, to) \
  element_read(&given->arguments[(index) % PROGRAM_MOST_ARGUMENTS], &work, 0, to)
  PROGRAM_RUN(value, given->constants);
  type = PROGRAM_TYPE;
#endif
  scalar_store(element_of(&given->out, &work), given->out.type, given->out.flags, value, type);
}
