#include "core/problem.h"

static bool factors_mirror(const Problem *problem, ElementFlags difference) {
  const MatrixView *a = &problem->a, *b = &problem->b;
  return problem->k > 0 && !problem->epilogue.reduction && !problem->cut.axis && problem->m == problem->n &&
         a->data == b->data && a->type == b->type && (a->flags ^ b->flags) == difference &&
         a->row_stride == b->column_stride && a->column_stride == b->row_stride &&
         memcmp(a->batch_strides, b->batch_strides, sizeof a->batch_strides) == 0;
}

bool problem_is_gram(const Problem *problem) {
  return factors_mirror(problem, 0);
}

bool problem_is_hermitian(const Problem *problem) {
  return TYPE_IS_COMPLEX(problem->a.type) && factors_mirror(problem, ELEMENT_CONJUGATED);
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

int64_t problem_stride(const Problem *problem, int role, int axis) {
  const MatrixView *view = &problem->tensors[role];
  if (axis >= AXIS_BATCH) return view->batch_strides[axis - AXIS_BATCH];
  return axis == role_axes(role).rows      ? view->row_stride
         : axis == role_axes(role).columns ? view->column_stride
                                           : 0;
}

void problem_transpose(Problem *problem) {
  for (int role = 0; role < problem_roles(problem); role++) {
    MatrixView *view = &problem->tensors[role], *twin = &problem->tensors[role_axes(role).transposed];
    if (twin < view) continue;
    const MatrixView transposed = matrix_transpose(view);
    *view = matrix_transpose(twin), *twin = transposed;
  }
  problem->m = problem->out.rows, problem->n = problem->out.columns;
  if (CUTS_LINES(problem->cut.axis)) problem->cut.axis = CUT_ROWS + CUT_COLUMNS - problem->cut.axis;
}

void problem_cut(Problem *problem, const int64_t origin[AXES], const int64_t sizes[AXES]) {
  int64_t *extents = problem->extents;
  Grouping *cut = &problem->cut;
  if (cut->axis) cut->first_group += origin[AXIS_BATCH], cut->first += origin[cut_axis(cut->axis)];
  for (int axis = 0; axis < AXES; axis++) extents[axis] = MINIMUM(sizes[axis], extents[axis] - origin[axis]);
  for (int role = 0; role < problem_roles(problem); role++) {
    MatrixView *view = &problem->tensors[role];
    for (int axis = 0; view->data && axis < AXES; axis++)
      view->data += origin[axis] * problem_stride(problem, role, axis);
    view->rows = extents[role_axes(role).rows], view->columns = extents[role_axes(role).columns];
  }
}

void problem_piece_sizes(int64_t sizes[AXES], const Problem *problem, int64_t rows, int64_t columns) {
  sizes[AXIS_K] = problem->k, sizes[AXIS_N] = columns;
  for (int axis = AXIS_M; axis < AXES; rows /= problem->extents[axis++])
    sizes[axis] = MAXIMUM(1, MINIMUM(rows, problem->extents[axis]));
}

void matrix_drop_unused_strides(MatrixView *view, const Batch *batch) {
  if (view->rows == 1) view->row_stride = 0;
  if (view->columns == 1) view->column_stride = 0;
  for (int axis = 0; axis < BATCH_RANK; axis++)
    if (batch->sizes[axis] == 1) view->batch_strides[axis] = 0;
}

// An axis as whole grains, which keep the pieces aligned, dealt out evenly.
typedef struct {
  int64_t grain, grains, pieces;
} EvenCut;

static EvenCut cut_evenly(int64_t extent, int64_t most) {
  if (most >= extent) return (EvenCut){extent, 1, 1};
  int64_t grain = 256;
  while (grain > 1 && 4 * grain > most) grain /= 2;
  const int64_t grains = DIVIDE_UP(extent, grain);
  return (EvenCut){grain, grains, DIVIDE_UP(grains, most / grain)};
}

int64_t problem_piece_count(const Problem *problem, const int64_t sizes[AXES]) {
  int64_t count = 1;
  for (int axis = 0; axis < AXES; axis++) count *= cut_evenly(problem->extents[axis], sizes[axis]).pieces;
  return count;
}

void problem_piece(Problem *piece, int64_t origin[AXES], const Problem *problem, const int64_t sizes[AXES],
                   int64_t index) {
  int64_t own[AXES];
  for (int axis = 0; axis < AXES; axis++) {
    const EvenCut cut = cut_evenly(problem->extents[axis], sizes[axis]);
    const int64_t place = index % cut.pieces, each = cut.grains / cut.pieces,
                  larger = cut.grains % cut.pieces;
    origin[axis] = (place * each + MINIMUM(place, larger)) * cut.grain;
    own[axis] = (each + (place < larger)) * cut.grain;
    index /= cut.pieces;
  }
  *piece = *problem;
  problem_cut(piece, origin, own);
  FOR_EACH_ROLE (role, piece) matrix_drop_unused_strides(&piece->tensors[role], &piece->batch);
}

static void outline_coefficient(Coefficient *coefficient, ElementType type) {
  const bool is_one = !coefficient->address && scalar_equals(coefficient->value, type, 1);
  coefficient->value = scalar_convert(scalar_integer(is_one), TYPE_INT64, type);
  if (coefficient->address) coefficient->address = role_placeholder(ROLES);
}

size_t problem_outline(Problem *outline, const Problem *problem) {
  const size_t bytes = offsetof(Problem, tensors) + problem_roles(problem) * sizeof(MatrixView);
  memcpy(outline, problem, bytes);
  outline->cut = (Grouping){.axis = problem->cut.axis};
  outline->codings = NULL;
  outline_coefficient(&outline->epilogue.alpha, problem->epilogue.type);
  outline_coefficient(&outline->epilogue.beta, problem->epilogue.type);
  FOR_EACH_ROLE (role, problem) {
    if (matrix_is_coded(&problem->tensors[role])) continue;  // Its address is only coordinates.
    int first = 0;
    while (problem->tensors[first].data != problem->tensors[role].data) first++;
    outline->tensors[role].data = role_placeholder(first) + (uintptr_t)problem->tensors[role].data % 16;
  }
  return bytes;
}

static char *outlined(const void *address) {
  return address ? role_placeholder(ROLES) + (uintptr_t)address % 16 : NULL;
}

void coding_outline(Coding *outline, const Coding *coding) {
  *outline = *coding;
  outline->values.data = outlined(coding->values.data), outline->scales.data = outlined(coding->scales.data);
  outline->zeros.data = outlined(coding->zeros.data), outline->places = (int32_t *)outlined(coding->places);
}

static void drop_axis(int64_t values[BATCH_RANK], int axis, int64_t unused) {
  for (; axis + 1 < BATCH_RANK; axis++) values[axis] = values[axis + 1];
  values[BATCH_RANK - 1] = unused;
}

// Makes a batch axis part of M or N, if every tensor's stride along it continues that one's.
static bool fold(Problem *problem, int axis, int into) {
  const int64_t extent = problem->extents[into];
  if (problem->batch.sizes[axis] == 1) return false;
  FOR_EACH_ROLE (role, problem)
    if ((extent > 1 || !role_lies_along(role, into)) &&
        problem->tensors[role].batch_strides[axis] != extent * problem_stride(problem, role, into))
      return false;
  problem->extents[into] *= problem->batch.sizes[axis];
  FOR_EACH_ROLE (role, problem) {
    MatrixView *view = &problem->tensors[role];
    const RoleAxes axes = role_axes(role);
    if (extent == 1 && role_lies_along(role, into))
      *(axes.rows == into ? &view->row_stride : &view->column_stride) = view->batch_strides[axis];
    view->rows = problem->extents[axes.rows], view->columns = problem->extents[axes.columns];
    drop_axis(view->batch_strides, axis, 0);
  }
  drop_axis(problem->batch.sizes, axis, 1);
  return true;
}

void problem_fold_batch(Problem *problem) {
  if (batch_count(&problem->batch) == 1 || problem->k == 0) return;
  for (int into = AXIS_M; into >= (problem->epilogue.reduction ? AXIS_M : AXIS_N); into--)
    for (int axis = 0; axis < BATCH_RANK;) axis = fold(problem, axis, into) ? 0 : axis + 1;
}

void problem_redirect_sums(Problem *problem, const MatrixView *sums) {
  const ElementType type = problem->sum_type;
  problem->out = *sums, problem->c = (MatrixView){0};
  problem->epilogue =
      (Epilogue){.type = type, .alpha.value = scalar_convert(scalar_integer(1), TYPE_INT64, type)};
}

void problem_drop_factors(Problem *problem) {
  problem->k = 0;
  problem->a = (MatrixView){NULL, problem->m, 0, .type = problem->a.type};
  problem->b = (MatrixView){NULL, 0, problem->n, .type = problem->b.type};
}
