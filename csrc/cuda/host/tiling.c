#include "cuda/host/tiling.h"

#include "cuda/host/transfer.h"

// These cost kernels nothing, and stay with an input on the GPU. The host's copy deals with the other flags.
enum { SIGN_FLAGS = ELEMENT_CONJUGATED | ELEMENT_NEGATED, SLOT_ALIGNMENT = 256 };

static int list_views(MatrixView *views[MOST_OPERANDS], Problem *problem) {
  views[OPERAND_A] = &problem->a, views[OPERAND_B] = &problem->b;
  return OPERAND_OUT + problem_result_views(views + OPERAND_OUT, problem);
}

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
  return problem->out.type == problem->sum_type && epilogue->type == problem->sum_type && !epilogue->c.data &&
         !epilogue->program && !epilogue->alpha.address &&
         scalar_equals(epilogue->alpha.value, epilogue->type, 1);
}

void nest_describe(Nest *nest, const Problem *problem, bool transposed) {
  nest->problem = *problem;
  problem_fold_batch(&nest->problem);
  if (transposed) problem_transpose(&nest->problem);
  problem = &nest->problem;
  nest->extents[AXIS_K] = MAXIMUM(problem->k, 1);
  nest->extents[AXIS_N] = problem->n;
  nest->extents[AXIS_M] = problem->m;
  memcpy(nest->extents + AXIS_BATCH, problem->batch.sizes, sizeof problem->batch.sizes);
  MatrixView *views[MOST_OPERANDS];
  nest->operand_count = list_views(views, &nest->problem);
  for (int i = 0; i < nest->operand_count; i++) {
    Operand *operand = &nest->operands[i];
    *operand = (Operand){.view = *views[i],
                         .row_axis = i == OPERAND_B ? AXIS_K : AXIS_M,
                         .column_axis = i == OPERAND_A ? AXIS_K : AXIS_N};
    operand->strides[operand->row_axis] = views[i]->row_stride;
    operand->strides[operand->column_axis] = views[i]->column_stride;
    memcpy(operand->strides + AXIS_BATCH, views[i]->batch_strides, sizeof views[i]->batch_strides);
  }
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

static bool sums_aside(const PanelStep *step, const Nest *nest, const Tiling *tiling) {
  return has_mirror(step, nest) || (parts(AXIS_K, nest, tiling) > 1 && !nest->plain);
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
  const int64_t per_block = depth + (depth > 1 && !nest->plain);
  int64_t count = nest->symmetric ? rows * per_block + rows * (rows - 1) / 2 * (depth + 2)
                                  : rows * parts(AXIS_N, nest, tiling) * per_block;
  for (int axis = AXIS_BATCH; axis < AXES; axis++) count *= parts(axis, nest, tiling);
  return count;
}

bool step_uses(const PanelStep *step, int operand, const Nest *nest, const Tiling *tiling) {
  if (operand < OPERAND_OUT) return step->phase == MULTIPLY && nest->problem.k > 0;
  return step->phase != MULTIPLY || !sums_aside(step, nest, tiling);
}

bool step_completes_block(const PanelStep *step, const Nest *nest, const Tiling *tiling) {
  if (step->phase != MULTIPLY) return true;
  return !sums_aside(step, nest, tiling) &&
         step->origin[AXIS_K] + tiling->panel[AXIS_K] >= nest->extents[AXIS_K];
}

// The operand's first elements, `sizes` of them along each axis.
static MatrixView corner(Batch *batch, const Operand *operand, const int64_t sizes[AXES]) {
  MatrixView view = operand->view;
  view.rows = sizes[operand->row_axis];
  view.columns = sizes[operand->column_axis];
  memcpy(batch->sizes, sizes + AXIS_BATCH, sizeof batch->sizes);
  return view;
}

int64_t panel_bytes(const Operand *operand, ElementType type, const int64_t panel[AXES]) {
  Batch batch;
  MatrixView view = corner(&batch, operand, panel), layout;
  view.type = type;
  const int64_t bytes = transfer_layout(&layout, &view, &batch);
  return ROUND_UP(bytes, SLOT_ALIGNMENT);
}

static void clip_sizes(int64_t sizes[AXES], const int64_t origin[AXES], const Nest *nest,
                       const Tiling *tiling) {
  for (int axis = 0; axis < AXES; axis++)
    sizes[axis] = MINIMUM(tiling->panel[axis], nest->extents[axis] - origin[axis]);
}

void step_panel(Panel *panel, const PanelStep *step, int operand, const Nest *nest, const Tiling *tiling) {
  int64_t *origin = panel->key, sizes[AXES];
  memcpy(origin, step->origin, sizeof step->origin);
  panel->owner = operand;
  if (operand == OPERAND_B && tiling->shared) {  // b[k, n] is a[n, k], or a[k, n].
    panel->owner = OPERAND_A;
    swap_axes(origin, AXIS_M, AXIS_N);
    if (nest->kinship == B_IS_A) swap_axes(origin, AXIS_M, AXIS_K);
  }
  const Operand *owner = &nest->operands[panel->owner];
  clip_sizes(sizes, origin, nest, tiling);
  panel->host = corner(&panel->batch, owner, sizes);
  for (int axis = 0; axis < AXES; axis++) {
    panel->host.data += origin[axis] * owner->strides[axis];
    if (!owner->strides[axis]) origin[axis] = 0;
  }
  if (operand != OPERAND_OUT) panel->host.flags &= ~SIGN_FLAGS;
  transfer_layout(&panel->gpu, &panel->host, &panel->batch);
}

static MatrixView resident_view(const PanelStep *step, int operand, char *address, const Nest *nest,
                                const Tiling *tiling) {
  Panel panel;
  step_panel(&panel, step, operand, nest, tiling);
  panel.gpu.data = address;
  if (operand != OPERAND_OUT) panel.gpu.flags = nest->operands[operand].view.flags & SIGN_FLAGS;
  return panel.owner != operand && nest->kinship == B_IS_A_TRANSPOSED ? matrix_transpose(&panel.gpu)
                                                                      : panel.gpu;
}

// Sums that are kept aside are laid out like the block that was multiplied.
static MatrixView sums_view(const PanelStep *step, char *address, const Nest *nest, const Tiling *tiling) {
  PanelStep multiplied = *step;
  if (step->phase == FINISH_MIRROR) swap_axes(multiplied.origin, AXIS_M, AXIS_N);
  Panel block;
  step_panel(&block, &multiplied, OPERAND_OUT, nest, tiling);
  block.host.type = nest->problem.sum_type;
  MatrixView sums;
  transfer_layout(&sums, &block.host, &block.batch);
  sums.data = address;
  return step->phase == FINISH_MIRROR ? matrix_transpose(&sums) : sums;
}

void step_problem(Problem *problem, const PanelStep *step, char *const addresses[MOST_OPERANDS], char *sums,
                  const Nest *nest, const Tiling *tiling) {
  int64_t sizes[AXES];
  clip_sizes(sizes, step->origin, nest, tiling);
  *problem = nest->problem;
  problem->m = sizes[AXIS_M], problem->n = sizes[AXIS_N];
  problem->k = step_uses(step, OPERAND_A, nest, tiling) ? sizes[AXIS_K] : 0;
  memcpy(problem->batch.sizes, sizes + AXIS_BATCH, sizeof problem->batch.sizes);
  problem->a = (MatrixView){.rows = problem->m, .type = problem->a.type};
  problem->b = (MatrixView){.columns = problem->n, .type = problem->b.type};
  MatrixView *views[MOST_OPERANDS];
  const int count = list_views(views, problem);
  for (int i = 0; i < count; i++)
    if (step_uses(step, i, nest, tiling)) *views[i] = resident_view(step, i, addresses[i], nest, tiling);

  if (step->phase != MULTIPLY) {
    problem->sums = sums_view(step, sums, nest, tiling);
  } else if (sums_aside(step, nest, tiling)) {
    const MatrixView aside = sums_view(step, sums, nest, tiling);
    problem_redirect_sums(problem, &aside);
  }
  if (step->origin[AXIS_K] > 0) {  // Add to the sums so far. Here alpha is 1.
    problem->epilogue.c = problem->out;
    problem->epilogue.beta = problem->epilogue.alpha;
  }
}
