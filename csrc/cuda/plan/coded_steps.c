#include "cuda/plan/coded_steps.h"

#include "core/quantize.h"
#include "cuda/plan/epilogue_part.h"
#include "cuda/plan/forms.h"
#include "cuda/plan/parts/parts.h"
#include "cuda/plan/run_steps.h"
#include "kernels/quantized/coded_parameters.h"

enum {
  GENERAL_EXPAND_CYCLES = 100,  // Of a warp. It is not fitted.
  DECODED_LINES = 4,            // That share one decoding of the weights.
  // Beyond these, decoding again for each few lines costs more than expanding once. They are not fitted.
  MOST_DECODED_LINES = 8,
  MOST_DECODED_IN_A_GROUP = 4,
};

// The usual sides of a block are compiled in, which spares each thread a long division.
static int known_side(int64_t side) {
  return side == 1 || side == 32 || side == 128 ? (int)side : 0;
}

static void define_coding(Step *step, const Coding *coding) {
  step_define(step, "FORMAT", coding->format);
  step_define(step, "VALUES_FORM", view_form(&coding->values));
  step_define(step, "SCALES_FORM", FORM_OF(coding->scales.type, coding->scales.flags));
  step_define(step, "ZEROS_FORM",
              coding->zeros.data ? FORM_OF(coding->zeros.type, coding->zeros.flags) : FORM_ABSENT);
  step_define(step, "BLOCK_ROWS", known_side(coding->block_rows));
  step_define(step, "BLOCK_COLUMNS", known_side(coding->block_columns));
  step_define(step, "PERMUTED", coding->places != NULL);
}

// Whether the view's rows are aligned runs of `count` stored codes, each within a block.
static bool has_runs_of(const MatrixView *view, const Coding *coding, int count) {
  return coded_view_runs_along(view) && !coding->places && coding_has_runs_of(coding, count) &&
         coded_coordinate(coding, view->data, 0) % count == 0;
}

// The fewest lanes, as a shift, that take `count` things at `each` a lane, up to a warp.
static int lanes_for(int64_t count, int64_t each) {
  int shift = 0;
  while (shift < 5 && each << shift < count) shift++;
  return shift;
}

void add_expand_step(Plan *plan, const MatrixView *to, const MatrixView *from, const Batch *batch,
                     const Coding *coding) {
  const bool flipped = !coded_view_runs_along(from);
  const MatrixView target = flipped ? matrix_transpose(to) : *to,
                   source = flipped ? matrix_transpose(from) : *from;
  const int run = !plan->general && has_runs_of(&source, coding, EXPANDED_RUN) ? EXPANDED_RUN : 1;
  const double elements = view_bytes(to, batch) / TYPE_BYTES(to->type);
  Step *step = plan->general
                   ? plan_add_step(plan, "general_expand",
                                   run_seconds(plan->hardware, elements, 1, GENERAL_EXPAND_CYCLES, 0))
                   : plan_add_step(plan, "expand", 0);
  if (!step) return;
  const int each = plan->general ? 1 : EXPANDED_RUNS * run,
            lane_shift = plan->general ? 0 : lanes_for(target.columns, each);
  *STEP_PARAMETERS(step, ExpandParameters) = (ExpandParameters){
      run_grid(step, batch, target.rows, DIVIDE_UP(target.columns, each << lane_shift), 1, lane_shift),
      target, source, *coding};
  if (plan->general) return;
  define_coding(step, coding);
  step_define(step, "TO_FORM", view_form(&target));
  step_define(step, "RUN", run);
}

void add_factor_expansions(Plan *plan, Problem *problem) {
  for (int role = ROLE_A; role <= ROLE_B; role++) {
    MatrixView *factor = &problem->tensors[role];
    const Coding *coding = problem_coding(problem, factor);
    if (!coding || problem->k == 0) continue;
    const bool flipped = !view_is_row_major(factor);
    const MatrixView from = flipped ? matrix_transpose(factor) : *factor;
    const Batch own = view_own_batch(factor, &problem->batch);
    MatrixView to = plan_reserve_matrices(plan, from.type, from.rows, from.columns, &own, NULL);
    matrix_drop_unused_strides(&to, &own);
    add_expand_step(plan, &to, &from, &own, coding);
    *factor = flipped ? matrix_transpose(&to) : to;
  }
}

// Turns the problem so that the weights are a.
static Problem weights_first(const Problem *problem) {
  Problem turned = *problem;
  if (matrix_is_coded(&problem->b)) problem_transpose(&turned);
  return turned;
}

bool decode_step_suits(const Problem *problem) {
  const int64_t groups = problem->cut.axis ? problem->batch.sizes[0] : 0;
  if (matrix_is_coded(&problem->a) == matrix_is_coded(&problem->b) || problem->k == 0 ||
      problem->sum_type != TYPE_FLOAT32 ||
      (groups && (matrix_is_coded(&problem->a) || problem->cut.axis != CUT_ROWS)))
    return false;
  const Problem turned = weights_first(problem);
  const Coding *coding = problem_coding(problem, &turned.a);
  return turned.n <= (groups ? MOST_DECODED_IN_A_GROUP * groups : MOST_DECODED_LINES) &&
         has_runs_of(&turned.a, coding, DECODED_RUN) &&
         coding_working_type(coding, TYPE_FLOAT32) == TYPE_FLOAT32;
}

void add_decode_step(Plan *plan, const Problem *problem) {
  const bool cuts = problem->cut.axis;
  if (cuts) groups_add_starts_step(plan, problem, NULL);
  Step *step = plan_add_step(plan, "decode", 0);
  if (!step) return;
  const Problem turned = weights_first(problem);
  const int run = cuts || turned.n == 1 ? 1 : DECODED_LINES;
  DecodeParameters *parameters = STEP_PARAMETERS(step, DecodeParameters);
  parameters->grid = run_grid(step, cuts ? &(Batch){{1, 1, 1}} : &turned.batch, turned.m,
                              DIVIDE_UP(turned.n, run), 1, lanes_for(turned.k, DECODED_RUN));
  parameters->a = turned.a, parameters->b = matrix_transpose(&turned.b);
  parameters->coding = *problem_coding(problem, &turned.a);
  parameters->cuts = plan->cuts;
  define_coding(step, &parameters->coding);
  step_define(step, "RUN", run);
  step_define(step, "B_FORM", view_form(&parameters->b));
  step_define(step, "GROUPED", cuts);
  epilogue_attach(step, &parameters->epilogue, &turned, false);
}

static void add_quantize_runs_step(Plan *plan, const Coding *coding, const MatrixView *x) {
  Step *step = plan_add_step(plan, "quantize_runs", 0);
  if (!step) return;
  const int64_t runs = DIVIDE_UP(coding->block_columns, QUANTIZED_RUN);
  int across = 0, down = 0;
  while (1 << across < MINIMUM(runs, RUN_THREADS)) across++;
  while (1 << down < MINIMUM(coding->block_rows, RUN_THREADS >> across)) down++;
  const RunGrid grid =
      run_grid(step, &coding->batch, coding->scales.rows, coding->scales.columns, 1, across + down);
  step->shared_bytes = RUN_THREADS / 32 * sizeof(uint32_t);
  *STEP_PARAMETERS(step, QuantizeParameters) = (QuantizeParameters){grid, *x, *coding, across};
  step_define(step, "FORMAT", coding->format);
  step_define(step, "X_FORM", view_form(x));
  step_define(step, "VALUES_FORM", view_form(&coding->values));
  step_define(step, "HELD", runs <= 1 << across && coding->block_rows <= 1 << down);
}

void add_quantize_step(Plan *plan, const Coding *coding, const MatrixView *x) {
  if (coding_has_runs_of(coding, QUANTIZED_RUN)) {
    add_quantize_runs_step(plan, coding, x);
    return;
  }
  Step *step = plan_add_step(plan, "quantize", 0);
  if (!step) return;
  const RunGrid grid = run_grid(step, &coding->batch, coding->scales.rows,
                                DIVIDE_UP(coding->scales.columns, unit_blocks(coding)), 1,
                                lanes_for(coding->block_columns, 4));
  *STEP_PARAMETERS(step, QuantizeParameters) = (QuantizeParameters){grid, *x, *coding, 0};
  step_define(step, "FORMAT", coding->format);
  step_define(step, "X_FORM", view_form(x) & ~FORM_VECTORS);
}
