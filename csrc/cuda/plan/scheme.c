#include "cuda/plan/scheme.h"

#include "cuda/knob.h"
#include "cuda/plan/forms.h"
#include "cuda/plan/run_steps.h"

static void panel_cut(Panel *panel, const Problem *whole, const Method *method) {
  Problem *part = &panel->problem;
  *part = *whole;
  MatrixView *views[PROBLEM_MOST_RESULT_VIEWS];
  const int count = problem_result_views(views, part);
  for (int i = 0; i < count; i++)
    *views[i] =
        matrix_subview(views[i], panel->row, panel->column, method->panel_rows, method->panel_columns);
  part->m = part->out.rows, part->n = part->out.columns;
  part->a = matrix_subview(&whole->a, panel->row, 0, part->m, part->k);
  part->b = matrix_subview(&whole->b, 0, panel->column, part->k, part->n);
}

Panel panel_first(const Problem *problem, const Method *method) {
  Panel panel = {.new_a = true, .new_b = true};
  panel_cut(&panel, problem, method);
  return panel;
}

bool panel_next(Panel *panel, const Problem *problem, const Method *method) {
  panel->row += method->panel_rows;
  panel->new_a = method->panel_rows < problem->m, panel->new_b = panel->row >= problem->m;
  if (panel->new_b) panel->row = 0, panel->column += method->panel_columns;
  if (panel->column >= problem->n) return false;
  panel_cut(panel, problem, method);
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
  const int run = TYPE_IS_COMPLEX(from->type) ? 8 : KNOB("CUT_RUN", 16);
  const bool transposes = !view_is_row_major(from);
  const int lane_shift = !transposes ? 0 : KNOB("CUT_LANES", TYPE_BYTES(from->type) <= 2 ? 4 : 3);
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
