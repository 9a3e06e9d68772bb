#include "cuda/plan/schemes/scheme.h"

#include "cuda/plan/forms.h"
#include "cuda/plan/run_steps.h"

Panel panel_first(const Problem *problem, const Candidate *candidate) {
  Panel panel = {.problem = *problem, .new_a = true, .new_b = true};
  problem_cut(&panel.problem, panel.origin, candidate->panel);
  return panel;
}

bool panel_next(Panel *panel, const Problem *problem, const Candidate *candidate) {
  panel->new_a = panel->new_b = false;
  for (int loop = 0; loop < AXES; loop++) {
    const int axis = loop == AXIS_N ? AXIS_M : loop == AXIS_M ? AXIS_N : loop;
    if (candidate->panel[axis] >= problem->extents[axis]) continue;
    panel->new_a |= role_lies_along(ROLE_A, axis), panel->new_b |= role_lies_along(ROLE_B, axis);
    panel->origin[axis] += candidate->panel[axis];
    if (panel->origin[axis] < problem->extents[axis]) {
      panel->problem = *problem;
      problem_cut(&panel->problem, panel->origin, candidate->panel);
      return true;
    }
    panel->origin[axis] = 0;
  }
  return false;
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
                       (transposes ? costs.transposing_factor : costs.plane_factor);
  Step *step =
      plan_add_step(plan, name, run_seconds(plan->hardware, threads, 2, run * instructions / 4, bytes));
  if (!step) return NULL;
  *STEP_PARAMETERS(step, CutParameters) = (CutParameters){
      plan->condition, run_grid(step, &own, rows, row_runs, 1, lane_shift), *to, *from, plane_stride};
  step_define_form(step, "FROM_FORM", from);
  step_define(step, "RUN", run);
  return step;
}
