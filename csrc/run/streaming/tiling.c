#include "run/streaming/tiling.h"

#include "run/transfer/transfer.h"

// These cost kernels nothing, and stay with an input on the GPU. The host's copy deals with the other flags.
enum { SIGN_FLAGS = ELEMENT_CONJUGATED | ELEMENT_NEGATED, SLOT_ALIGNMENT = 256 };

static bool same_bytes(const MatrixView *x, const MatrixView *y) {
  return x->data == y->data && x->type == y->type && !((x->flags ^ y->flags) & ~SIGN_FLAGS) &&
         x->rows == y->rows && x->columns == y->columns && x->row_stride == y->row_stride &&
         x->column_stride == y->column_stride &&
         memcmp(x->batch_strides, y->batch_strides, sizeof x->batch_strides) == 0;
}

static Kinship find_kinship(const Problem *problem) {
  const MatrixView transposed = matrix_transpose(&problem->a);
  if (problem->k == 0) return UNRELATED;
  if (same_bytes(&problem->b, &transposed)) return B_IS_A_TRANSPOSED;
  return same_bytes(&problem->b, &problem->a) ? B_IS_A : UNRELATED;
}

static bool is_plain(const Problem *problem) {
  const Epilogue *epilogue = &problem->epilogue;
  return problem->out.type == problem->sum_type && epilogue->type == problem->sum_type && !problem->c.data &&
         !epilogue->program && !epilogue->alpha.address &&
         scalar_equals(epilogue->alpha.value, epilogue->type, 1);
}

// Its strides give the blocks of sums their layout.
static MatrixView absent_out(const Problem *problem) {
  MatrixView out = {NULL, problem->m, problem->n, problem->n, 1, .type = TYPE_UINT8};
  for (int axis = 0; axis < BATCH_RANK; axis++) out.batch_strides[axis] = problem->m * problem->n;
  return out;
}

void nest_describe(Nest *nest, const Problem *problem, bool transposed) {
  nest->problem = *problem;
  if (problem->epilogue.reduction)
    nest->problem.out = absent_out(problem);
  else
    problem_fold_batch(&nest->problem);
  if (transposed) problem_transpose(&nest->problem);
  problem = &nest->problem;
  memcpy(nest->extents, problem->extents, sizeof nest->extents);
  nest->extents[AXIS_K] = MAXIMUM(problem->k, 1);
  nest->kinship = find_kinship(problem);
  nest->symmetric = problem_is_gram(problem);
  nest->plain = is_plain(problem);
}

static int64_t parts(int axis, const Nest *nest, const Tiling *tiling) {
  return DIVIDE_UP(nest->extents[axis], tiling->panel[axis]);
}

static bool has_mirror(const PanelStep *step, const Nest *nest) {
  return nest->symmetric && step->origin[AXIS_M] != step->origin[AXIS_N];
}

bool nest_finishes_apart(const Nest *nest, const Tiling *tiling) {
  if (nest->problem.epilogue.reduction) return nest->problem.k > 0;
  return parts(AXIS_K, nest, tiling) > 1 && !nest->plain;
}

static bool sums_aside(const PanelStep *step, const Nest *nest, const Tiling *tiling) {
  return has_mirror(step, nest) || nest_finishes_apart(nest, tiling);
}

static void swap_axes(int64_t origin[AXES], int first, int second) {
  const int64_t kept = origin[first];
  origin[first] = origin[second], origin[second] = kept;
}

bool step_advance(PanelStep *step, const Nest *nest, const Tiling *tiling) {
  int64_t *origin = step->origin;
  if (step->phase == MULTIPLY) {
    origin[AXIS_K] += tiling->panel[AXIS_K];
    if (origin[AXIS_K] < nest->extents[AXIS_K]) return true;
    origin[AXIS_K] = 0;
    step->phase = FINISH;
    if (sums_aside(step, nest, tiling)) return true;
  } else if (has_mirror(step, nest)) {
    swap_axes(origin, AXIS_M, AXIS_N);  // To the mirror image, or back from it.
    if (step->phase == FINISH) {
      step->phase = FINISH_MIRROR;
      return true;
    }
  }
  step->phase = MULTIPLY;
  for (int axis = AXIS_N; axis < AXES; axis++) {
    origin[axis] += tiling->panel[axis];
    if (axis == AXIS_N && nest->symmetric ? origin[axis] <= origin[AXIS_M]
                                          : origin[axis] < nest->extents[axis])
      return true;
    origin[axis] = 0;
  }
  return false;
}

int64_t step_count(const Nest *nest, const Tiling *tiling) {
  const int64_t depth = parts(AXIS_K, nest, tiling), rows = parts(AXIS_M, nest, tiling);
  const int64_t per_block = depth + nest_finishes_apart(nest, tiling);
  int64_t count = nest->symmetric ? rows * per_block + rows * (rows - 1) / 2 * (depth + 2)
                                  : rows * parts(AXIS_N, nest, tiling) * per_block;
  for (int axis = AXIS_BATCH; axis < AXES; axis++) count *= parts(axis, nest, tiling);
  return count;
}

bool step_uses(const PanelStep *step, int role, const Nest *nest, const Tiling *tiling) {
  if (role >= problem_roles(&nest->problem) || !nest->problem.tensors[role].data) return false;
  if (role_lies_along(role, AXIS_K)) return step->phase == MULTIPLY;
  return step->phase != MULTIPLY || !sums_aside(step, nest, tiling);
}

bool step_completes_block(const PanelStep *step, const Nest *nest, const Tiling *tiling) {
  if (nest->problem.epilogue.reduction) return false;
  if (step->phase != MULTIPLY) return true;
  return !sums_aside(step, nest, tiling) &&
         step->origin[AXIS_K] + tiling->panel[AXIS_K] >= nest->extents[AXIS_K];
}

int64_t panel_bytes(const Nest *nest, int role, ElementType type, const int64_t panel[AXES]) {
  MatrixView view = nest->problem.tensors[role], layout;
  view.rows = panel[role_axes(role).rows], view.columns = panel[role_axes(role).columns], view.type = type;
  Batch batch;
  memcpy(batch.sizes, panel + AXIS_BATCH, sizeof batch.sizes);
  const int64_t bytes = transfer_layout(&layout, &view, &batch);
  return ROUND_UP(bytes, SLOT_ALIGNMENT);
}

void step_panel(TensorPanel *panel, const PanelStep *step, int role, const Nest *nest, const Tiling *tiling) {
  int64_t *origin = panel->key;
  memcpy(origin, step->origin, sizeof step->origin);
  panel->owner = role;
  if (role == ROLE_B && tiling->shared) {  // b[k, n] is a[n, k], or a[k, n].
    panel->owner = ROLE_A;
    swap_axes(origin, AXIS_M, AXIS_N);
    if (nest->kinship == B_IS_A) swap_axes(origin, AXIS_M, AXIS_K);
  }
  Problem part = nest->problem;
  problem_cut(&part, origin, tiling->panel);
  panel->host = part.tensors[panel->owner], panel->batch = part.batch;
  for (int axis = 0; axis < AXES; axis++)
    if (!problem_stride(&part, panel->owner, axis)) origin[axis] = 0;
  if (role != ROLE_OUT) panel->host.flags &= ~SIGN_FLAGS;
  transfer_layout(&panel->gpu, &panel->host, &panel->batch);
}

static MatrixView resident_view(const PanelStep *step, int role, char *address, const Nest *nest,
                                const Tiling *tiling) {
  TensorPanel panel;
  step_panel(&panel, step, role, nest, tiling);
  panel.gpu.data = address;
  if (role != ROLE_OUT) panel.gpu.flags = nest->problem.tensors[role].flags & SIGN_FLAGS;
  return panel.owner != role && nest->kinship == B_IS_A_TRANSPOSED ? matrix_transpose(&panel.gpu) : panel.gpu;
}

// Sums that are kept aside are laid out like the block that was multiplied.
static MatrixView sums_view(const PanelStep *step, char *address, const Nest *nest, const Tiling *tiling) {
  PanelStep multiplied = *step;
  if (step->phase == FINISH_MIRROR) swap_axes(multiplied.origin, AXIS_M, AXIS_N);
  TensorPanel block;
  step_panel(&block, &multiplied, ROLE_OUT, nest, tiling);
  block.host.type = nest->problem.sum_type;
  MatrixView sums;
  transfer_layout(&sums, &block.host, &block.batch);
  sums.data = address;
  return step->phase == FINISH_MIRROR ? matrix_transpose(&sums) : sums;
}

void step_problem(Problem *problem, const PanelStep *step, char *const addresses[ROLES], char *sums,
                  const Nest *nest, const Tiling *tiling) {
  *problem = nest->problem;
  problem_cut(problem, step->origin, tiling->panel);
  if (step->phase != MULTIPLY) problem->k = 0;
  FOR_EACH_ROLE (role, &nest->problem) {
    MatrixView *view = &problem->tensors[role];
    *view = step_uses(step, role, nest, tiling)
                ? resident_view(step, role, addresses[role], nest, tiling)
                : (MatrixView){.rows = problem->extents[role_axes(role).rows],
                               .columns = problem->extents[role_axes(role).columns],
                               .type = view->type};
  }

  if (step->phase != MULTIPLY) {
    problem->sums = sums_view(step, sums, nest, tiling);
  } else if (sums_aside(step, nest, tiling)) {
    const MatrixView aside = sums_view(step, sums, nest, tiling);
    problem_redirect_sums(problem, &aside);
  }
  if (step->origin[AXIS_K] > 0) {  // Add to the sums so far. Here alpha is 1.
    problem->c = problem->out;
    problem->epilogue.beta = problem->epilogue.alpha;
  }
}
