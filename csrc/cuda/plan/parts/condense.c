// A multiply that reduces: its sink condenses each tile into cells, and a gather step folds those into the
// tally.
#include "cuda/plan/fold_steps.h"
#include "cuda/plan/parts/parts.h"
#include "kernels/reduction/fold_parameters.h"

static bool never(const Problem *problem) {
  (void)problem;
  return false;
}

static void attach(Step *step, void *parameters, const Multiply *multiply) {
  memcpy(parameters, multiply->sink_parameters, sizeof(CondenseParameters));
  define_reducers(step, multiply->problem->epilogue.reduction);
}

static const Sink condense_sink = {"kernels/sink/condense.h", 1, never, attach};

// By columns, so that a warp's rows are written side by side.
static MatrixView reserve_cells(Plan *plan, const Problem *problem, int width) {
  const int64_t bytes = problem->epilogue.reduction->reducer_count * (int64_t)sizeof(Partial);
  MatrixView cells = {NULL, problem->m, DIVIDE_UP(problem->n, width), bytes,
                      .column_stride = problem->m * bytes};
  int64_t stride = cells.columns * cells.column_stride;
  for (int axis = 0; axis < BATCH_RANK; stride *= problem->batch.sizes[axis++])
    cells.batch_strides[axis] = stride;
  cells.data = plan_reserve(plan, stride);
  return cells;
}

// A cell must be much smaller than its sums, and a thread needs registers for a digest of each of its rows.
static bool suits(const Problem *problem, const Method *method) {
  const Reduction *reduction = problem->epilogue.reduction;
  for (int i = 0; i < reduction->reducer_count; i++)
    if (reduction->reducers[i].type != TYPE_FLOAT32) return false;
  if (!problem->out.data && (method->source->serves || reduction_selects(reduction))) return false;
  return problem->sum_type == TYPE_FLOAT32 && method->family->has_main_loop &&
         method->part_depth >= problem->k && method->tile->warp_columns >= 32 &&
         (method->tile->warp_rows <= 32 || reduction->reducer_count == 1);
}

bool condense_add_steps(Plan *plan, const Problem *problem, const Method *method, const Method *fallback) {
  if (!suits(problem, method)) return false;
  const Reduction *reduction = problem->epilogue.reduction;
  const int width = method->tile->warp_columns;
  const Tally tally = plan->tally ? *plan->tally : tally_open(role_placeholder(ROLES), problem, 1);
  CondenseParameters parameters = {
      .sums = problem->out, .cells = reserve_cells(plan, problem, width), .tally = tally.partials};
  for (int i = 0; i < reduction->reducer_count; i++) parameters.offsets[i] = reduction->reducers[i].offset;

  Problem unstored = *problem, stored = *problem;
  unstored.out = edges_of(problem);
  problem_redirect_sums(&stored, &problem->out);
  Multiply multiply = multiply_of(method, &unstored);
  multiply.sink = &condense_sink, multiply.sink_parameters = &parameters, multiply.stored = &stored;
  if (!method->source->add_steps(plan, &multiply, method, fallback)) return false;

  Problem gathered = *problem;
  gathered.sums = problem->out;
  add_gather_step(plan, &gathered, &tally, &parameters.cells, width, method->source->serves);
  return true;
}
