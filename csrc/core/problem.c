#include "core/problem.h"

bool problem_is_gram(const Problem *problem) {
  const MatrixView *a = &problem->a, *b = &problem->b;
  return problem->k > 0 && problem->m == problem->n && a->data == b->data && a->type == b->type &&
         a->flags == b->flags && a->row_stride == b->column_stride && a->column_stride == b->row_stride &&
         memcmp(a->batch_strides, b->batch_strides, sizeof a->batch_strides) == 0;
}

static double largest_magnitude(ElementType type) {
  if (type == TYPE_BOOL) return 1;
  return TYPE_IS_UNSIGNED(type) ? ldexp(1, 8 * TYPE_BYTES(type)) - 1 : ldexp(1, 8 * TYPE_BYTES(type) - 1);
}

int problem_wanted_sum_bytes(const Problem *problem) {
  const ElementType result = problem->out.type;
  const bool wraps = TYPE_IS_INTEGER(problem->epilogue.type) && !problem->epilogue.program &&
                     result != TYPE_BOOL && TYPE_IS_INTEGER(result);
  return wraps ? TYPE_BYTES(result) : 8;
}

bool problem_sums_fit_32_bits(const Problem *problem) {
  if (problem_wanted_sum_bytes(problem) <= 4) return true;
  return largest_magnitude(problem->a.type) * largest_magnitude(problem->b.type) * (double)problem->k <=
         INT32_MAX;
}

int problem_result_views(MatrixView *views[PROBLEM_MOST_RESULT_VIEWS], Problem *problem) {
  int count = 0;
  views[count++] = &problem->out;
  if (problem->epilogue.c.data) views[count++] = &problem->epilogue.c;
  if (problem->sums.data) views[count++] = &problem->sums;
  for (int i = 0; i < problem->epilogue.argument_count; i++) views[count++] = &problem->epilogue.arguments[i];
  return count;
}

void problem_transpose(Problem *problem) {
  MatrixView *views[PROBLEM_MOST_RESULT_VIEWS];
  const int count = problem_result_views(views, problem);
  for (int i = 0; i < count; i++) *views[i] = matrix_transpose(views[i]);
  const MatrixView a = problem->a;
  problem->a = matrix_transpose(&problem->b);
  problem->b = matrix_transpose(&a);
  problem->m = problem->out.rows;
  problem->n = problem->out.columns;
}

static void drop_axis(int64_t values[BATCH_RANK], int axis, int64_t unused) {
  for (; axis + 1 < BATCH_RANK; axis++) values[axis] = values[axis + 1];
  values[BATCH_RANK - 1] = unused;
}

static bool fold_into_rows(Problem *problem, int axis) {
  if (problem->batch.sizes[axis] == 1 || problem->b.batch_strides[axis] != 0) return false;
  MatrixView *views[PROBLEM_MOST_RESULT_VIEWS + 1] = {&problem->a};
  const int count = 1 + problem_result_views(views + 1, problem);
  const int64_t rows = problem->m;
  for (int i = 0; i < count; i++)
    if (rows > 1 && views[i]->batch_strides[axis] != rows * views[i]->row_stride) return false;
  problem->m *= problem->batch.sizes[axis];
  for (int i = 0; i < count; i++) {
    if (rows == 1) views[i]->row_stride = views[i]->batch_strides[axis];
    views[i]->rows = problem->m;
    drop_axis(views[i]->batch_strides, axis, 0);
  }
  drop_axis(problem->b.batch_strides, axis, 0);
  drop_axis(problem->batch.sizes, axis, 1);
  return true;
}

void problem_fold_batch(Problem *problem) {
  if (batch_count(&problem->batch) == 1 || problem->k == 0) return;
  for (int side = 0; side < 2; side++) {
    for (int axis = 0; axis < BATCH_RANK;) axis = fold_into_rows(problem, axis) ? 0 : axis + 1;
    problem_transpose(problem);
  }
}

void problem_redirect_sums(Problem *problem, const MatrixView *sums) {
  const ElementType type = problem->sum_type;
  problem->out = *sums;
  problem->epilogue =
      (Epilogue){.type = type, .alpha.value = scalar_convert(scalar_integer(1), TYPE_INT64, type)};
}
