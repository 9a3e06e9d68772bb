// Small matrices, many at a time: neighbours along the first batch axis are stacked into one tall matrix,
// which is converted and finished at once. Only the microkernel sees them singly.
#include "cpu/copy.h"
#include "cpu/pack.h"
#include "cpu/tile.h"

enum { STACK_BYTES = 24 << 10 };  // Of operands and sums together, to stay in the first-level cache.

enum { PREFETCH_DISTANCE = 2 << 10 };
enum { MOST_PREFETCHED_BYTES = 1 << 10 };  // Of one matrix. The burst for a larger one would stall.

// An axis of size 1 has a stride to spare, which can be made that of the stack.
void stack_align(Problem *problem, const CpuPlan *plan) {
  FOR_EACH_ROLE (role, problem) {
    MatrixView *view = &problem->tensors[role];
    if (view->rows == 1 && (role != ROLE_B || plan->route != ROUTE_DOT))
      view->row_stride = view->batch_strides[0];
  }
  if (plan->route == ROUTE_DOT && problem->n == 1) problem->b.column_stride = problem->b.batch_strides[0];
}

static bool needs_finishing(const Problem *problem, const CpuPlan *plan) {
  return !plan->sums_in_out || !epilogue_only_converts(problem, plan->multiply_add->sum_type);
}

int64_t stack_limit(const Problem *problem, const CpuPlan *plan) {
  if (problem->k == 0 || problem->k > plan->depth_block || plan->route == ROUTE_PACKED ||
      problem_is_coded(problem) || plan->slices * plan->row_tiles * plan->column_tiles > 1)
    return 0;
  const bool finishes = needs_finishing(problem, plan);
  if (!finishes && !plan->needs_scratch) return INT64_MAX;
  const MatrixView b = plan->route == ROUTE_DOT ? matrix_transpose(&problem->b) : problem->b;
  if (problem->batch.sizes[0] == 1 || (!plan->a_in_place && !matrix_stacks(&problem->a)) ||
      (!plan->b_in_place && !matrix_stacks(&b)))
    return 0;
  FOR_EACH_ROLE (role, problem)
    if (finishes && !role_lies_along(role, AXIS_K) && !matrix_stacks(&problem->tensors[role])) return 0;
  const int64_t elements = (problem->m + problem->n) * problem->k + problem->m * problem->n;
  return STACK_BYTES / (elements * TYPE_BYTES(plan->multiply_add->sum_type));
}

// One core streams memory only as fast as it keeps requests in flight, and the hardware stops at each page.
INLINE void prefetch_later_matrix(const char *matrix, int64_t stride) {
  for (int64_t i = 0; stride <= MOST_PREFETCHED_BYTES && i < stride; i += CACHE_LINE)
    prefetch_line(matrix + PREFETCH_DISTANCE + i);
}

void stack_multiply(const Problem *problem, const CpuPlan *plan, BatchCoordinate first, int64_t count,
                    char *scratch) {
  const int64_t m = problem->m, n = problem->n, k = problem->k;
  const Origin origin = {first, 0, 0};
  const MatrixView a = matrix_block(&problem->a, &origin, count * m, k);
  const bool by_columns = plan->route == ROUTE_DOT;
  const MatrixView b =
      matrix_block(&problem->b, &origin, by_columns ? k : count * k, by_columns ? count * n : n);
  const ElementType type = plan->multiply_add->sum_type;
  MatrixView sums = plan->sums_in_out
                        ? matrix_block(&problem->out, &origin, count * m, n)
                        : matrix_of_rows(scratch + SCRATCH_SUMS, count * m, n, n * TYPE_BYTES(type), type);
  sums.type = type;

  Strip strip;
  strip.columns = n, strip.sums_row_stride = sums.row_stride, strip.prefetcher = NULL,
  strip.accumulate = false;
  fetch_a(&strip, plan, &a, scratch);
  fetch_b(&strip, plan, &b, a.type, scratch);
  strip.steps = k;
  const char *a_data = strip.a, *b_data = strip.b;
  const int64_t a_stride = plan->a_in_place ? a.batch_strides[0] : m * strip.a_row_stride;
  const int64_t b_stride = plan->b_in_place ? b.batch_strides[0] : (by_columns ? n : k) * strip.b_step;
  const int64_t sums_stride = plan->sums_in_out ? sums.batch_strides[0] : m * sums.row_stride;
  const Microkernels *kernels = plan->microkernels;
  for (int64_t i = 0; i < count; i++) {
    strip.a = a_data + i * a_stride, strip.b = b_data + i * b_stride,
    strip.sums = sums.data + i * sums_stride;
    prefetch_later_matrix(strip.a, a_stride), prefetch_later_matrix(strip.b, b_stride);
    prefetch_later_matrix(strip.sums, sums_stride);
    multiply_strips(kernels, &strip, m);
  }
  if (needs_finishing(problem, plan)) epilogue_finish(problem, &origin, &sums);
}
