#include "cuda/plan/prefetch.h"

#include "cuda/plan/cost/costs.h"
#include "cuda/plan/forms.h"

// Any more would hold up the first stages, whose loads queue behind it.
enum { MOST_BYTES = 4 << 20 };

Prefetch prefetch_of(const Plan *plan, const Step *step, const MatrixView *operand, const Batch *batch) {
  if (plan->condition.flag) return (Prefetch){0};  // The step may well have nothing to do.
  const int64_t sizes[] = {operand->rows, operand->columns, batch->sizes[0], batch->sizes[1],
                           batch->sizes[2]};
  const int64_t strides[] = {operand->row_stride, operand->column_stride, operand->batch_strides[0],
                             operand->batch_strides[1], operand->batch_strides[2]};
  const char *start = operand->data, *end = start + TYPE_BYTES(operand->type);
  for (int axis = 0; axis < COUNT_OF(sizes); axis++)
    *(strides[axis] < 0 ? &start : &end) += (sizes[axis] - 1) * strides[axis];
  start += -(uintptr_t)start % 16;
  const int64_t bytes = (end - start) / 16 * 16;
  if (bytes > MOST_BYTES || (double)bytes > 2 * view_bytes(operand, batch)) return (Prefetch){0};
  const int64_t blocks = MINIMUM(step->blocks, plan->hardware->multiprocessors);
  return (Prefetch){start, (int)bytes, (int)ROUND_UP(DIVIDE_UP(bytes, blocks), 1024)};
}

bool step_is_brief(double operand_bytes) {
  return operand_bytes <= 256 << 10;
}

bool is_prefetched(double bytes) {
  return bytes <= MOST_BYTES;
}

double unprefetched_seconds(double bytes) {
  return is_prefetched(bytes) ? 0 : costs.cold_seconds;
}
