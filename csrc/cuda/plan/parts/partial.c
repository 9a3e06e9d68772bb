#include "cuda/plan/parts/parts.h"
#include "cuda/plan/run_steps.h"

bool partial_add_steps(Plan *plan, const Multiply *multiply, const Method *method, const Method *fallback) {
  const Problem *problem = multiply->problem;
  const Batch batch = problem_result_batch(problem), count = {{batch_count(&batch) * multiply->parts, 1, 1}};
  const ElementType type = multiply->sum_type == TYPE_INT32 ? TYPE_INT32 : problem->sum_type;
  const MatrixView slabs = plan_reserve_matrices(plan, type, problem->m, problem->n, &count, NULL);
  MatrixView first = slabs;  // The first part of each matrix.
  const int64_t part_stride = slabs.batch_strides[0];
  for (int64_t axis = 0, stride = part_stride * multiply->parts; axis < BATCH_RANK;
       stride *= batch.sizes[axis++])
    first.batch_strides[axis] = batch.sizes[axis] > 1 ? stride : 0;

  Problem partial = *problem;
  problem_redirect_sums(&partial, multiply->parts > 1 ? &slabs : &first);
  Multiply parts = *multiply;
  parts.problem = parts.stored = &partial;
  if (!method->source->add_steps(plan, &parts, method, fallback)) return false;
  add_finish_step(plan, problem, &first, multiply->parts, part_stride);
  return true;
}
