#include "cuda/plan/scheme.h"

#include "cuda/plan/forms.h"
#include "cuda/plan/run_steps.h"

static int slowest_axis(const Batch *batch) {
  int axis = BATCH_RANK - 1;
  while (axis > 0 && batch->sizes[axis] == 1) axis--;
  return axis;
}

Extent problem_extent(const Problem *problem) {
  return (Extent){problem->batch.sizes[slowest_axis(&problem->batch)], problem->m, problem->n, problem->k};
}

MatrixView panel_matrices(const Panel *panel, const Problem *problem, const MatrixView *view) {
  BatchCoordinate first = {{0}};
  first.along[slowest_axis(&problem->batch)] = panel->origin.matrices;
  return matrix_select(view, first);
}

static void panel_cut(Panel *panel, const Problem *whole, const Extent *size) {
  const Extent *origin = &panel->origin;
  Problem *part = &panel->problem;
  *part = *whole;
  part->a = matrix_subview(&whole->a, origin->rows, origin->depth, size->rows, size->depth);
  part->b = matrix_subview(&whole->b, origin->depth, origin->columns, size->depth, size->columns);
  part->m = part->a.rows, part->n = part->b.columns, part->k = part->a.columns;
  int64_t *matrices = &part->batch.sizes[slowest_axis(&whole->batch)];
  *matrices = MINIMUM(*matrices - origin->matrices, size->matrices);
  MatrixView *views[2 + PROBLEM_MOST_RESULT_VIEWS] = {&part->a, &part->b};
  const int count = 2 + problem_result_views(views + 2, part);
  for (int i = 0; i < count; i++) {
    if (i >= 2) *views[i] = matrix_subview(views[i], origin->rows, origin->columns, part->m, part->n);
    *views[i] = panel_matrices(panel, whole, views[i]);
  }
  panel->ends_depth = origin->depth + part->k == whole->k;
}

Panel panel_first(const Problem *problem, const Method *method) {
  Panel panel = {.new_a = true, .new_b = true};
  panel_cut(&panel, problem, &method->panel);
  return panel;
}

// Moves along one axis, or else back to its start.
static bool advance(int64_t *place, int64_t step, int64_t end) {
  *place = *place + step < end ? *place + step : 0;
  return *place > 0;
}

bool panel_next(Panel *panel, const Problem *problem, const Method *method) {
  const Extent whole = problem_extent(problem), before = panel->origin, *size = &method->panel;
  Extent *origin = &panel->origin;
  if (!advance(&origin->depth, size->depth, whole.depth) && !advance(&origin->rows, size->rows, whole.rows) &&
      !advance(&origin->columns, size->columns, whole.columns) &&
      !advance(&origin->matrices, size->matrices, whole.matrices))
    return false;
  const bool both = origin->depth != before.depth || origin->matrices != before.matrices;
  panel->new_a = both || origin->rows != before.rows,
  panel->new_b = both || origin->columns != before.columns;
  panel_cut(panel, problem, size);
  return true;
}

Problem product_of_planes(const MatrixView *a, const MatrixView *b, const MatrixView *out,
                          const Batch *batch) {
  Problem product = {.m = a->rows,
                     .n = b->rows,
                     .k = a->columns,
                     .batch = *batch,
                     .a = *a,
                     .b = matrix_transpose(b),
                     .sum_type = TYPE_INT64};
  const MatrixView sums = matrix_subview(out, 0, 0, product.m, product.n);
  problem_redirect_sums(&product, &sums);
  return product;
}

Method method_within_scheme(const Method *method) {
  Method inner = *method;
  inner.scheme = NULL;
  return inner;
}

Step *add_cut_step(Plan *plan, const char *name, const MatrixView *to, const MatrixView *from,
                   const Batch *batch, int planes, int64_t plane_stride, double instructions) {
  const Batch own = view_own_batch(from, batch);
  const int run = TYPE_IS_COMPLEX(from->type) ? 8 : 16;
  const bool transposes = !view_is_row_major(from);
  const int lane_shift = !transposes ? 0 : TYPE_BYTES(from->type) <= 2 ? 4 : 3;
  const int64_t rows = DIVIDE_UP(from->rows, (int64_t)1 << lane_shift),
                row_runs = DIVIDE_UP(to->columns, run);
  const double threads = (double)batch_count(&own) * (double)(rows << lane_shift) * (double)row_runs;
  const double bytes = (view_bytes(from, &own) + threads * run * planes) *
                       (transposes ? costs.transposing_factor : costs.pack_factor);
  Step *step =
      plan_add_step(plan, name, run_seconds(plan->hardware, threads, 2, run * instructions / 4, bytes));
  if (!step) return NULL;
  step->parameters.cut = (CutParameters){plan->condition, run_grid(step, &own, rows, row_runs, 1, lane_shift),
                                         *to, *from, plane_stride};
  step_define(step, "FROM_FORM", view_form(from));
  step_define(step, "RUN", run);
  return step;
}
