#include "cuda/plan/parts/parts.h"
#include "cuda/plan/run_steps.h"

bool partial_add_steps(Plan *plan, const Multiply *multiply, const Method *method, const Method *fallback) {
  const Problem *problem = multiply->problem;
  const Batch count = {{batch_count(&problem->batch) * multiply->parts, 1, 1}};
  const ElementType type = multiply->sum_type == TYPE_INT32 ? TYPE_INT32 : problem->sum_type;
  MatrixView slabs = plan_reserve_matrices(plan, type, problem->m, problem->n, &count, NULL);
  Problem partial = *problem;
  problem_redirect_sums(&partial, &slabs);
  Multiply parts = *multiply;
  parts.problem = &partial;
  if (!method->source->add_steps(plan, &parts, method, fallback)) return false;

  const int64_t part_stride = slabs.batch_strides[0];
  for (int64_t axis = 0, stride = part_stride * multiply->parts; axis < BATCH_RANK;
       stride *= problem->batch.sizes[axis++])
    slabs.batch_strides[axis] = problem->batch.sizes[axis] > 1 ? stride : 0;
  add_finish_step(plan, problem, &slabs, multiply->parts, part_stride);
  return true;
}
