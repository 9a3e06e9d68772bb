// A multiply that reduces: its sink condenses each tile into cells, and a gather step folds those into the
// tally. Its stand-in stores the sums, and a digest step makes the same cells of them.
#include "cuda/plan/candidate.h"
#include "cuda/plan/fold_steps.h"
#include "cuda/plan/parts/parts.h"

static bool never(const Problem *problem) {
  (void)problem;
  return false;
}

// Such sums are found by the tile that they came from, so its cells cannot join another's.
static bool stores_sums(const Problem *problem, const Source *source) {
  return source->serves || reduction_selects(problem->epilogue.reduction);
}

static void attach(Step *step, void *parameters, const Multiply *multiply) {
  memcpy(parameters, multiply->sink_parameters, sizeof(CondenseParameters));
  define_reducers(step, multiply->problem->epilogue.reduction);
  step_define(step, "JOINS_TILES", multiply->sweep && !stores_sums(multiply->problem, multiply->source));
}

static const Sink condense_sink = {"kernels/sink/condense.h", 1, never, attach};

// By columns, so that a warp's rows are written side by side.
static Cells reserve_cells(Plan *plan, const Problem *problem, const Method *method) {
  const int sweep = hopper_sweep(plan->hardware, method, problem);
  const int width = method->tile->warp_columns * (sweep && !stores_sums(problem, method->source) ? sweep : 1);
  const int64_t bytes = problem->epilogue.reduction->reducer_count * (int64_t)sizeof(Partial);
  MatrixView cells = {NULL, problem->m, DIVIDE_UP(problem->n, width), bytes,
                      .column_stride = problem->m * bytes};
  int64_t stride = cells.columns * cells.column_stride;
  for (int axis = 0; axis < BATCH_RANK; stride *= problem->batch.sizes[axis++])
    cells.batch_strides[axis] = stride;
  cells.data = plan_reserve(plan, stride);
  return (Cells){cells, width, method->arithmetic};
}

static bool suits(const Problem *problem, const Method *method) {
  const Reduction *reduction = problem->epilogue.reduction;
  for (int i = 0; i < reduction->reducer_count; i++)
    if (reduction->reducers[i].type != TYPE_FLOAT32) return false;
  if (!problem->out.data && stores_sums(problem, method->source)) return false;
  return problem->sum_type == TYPE_FLOAT32 && method->family->has_main_loop &&
         method->part_depth >= problem->k && method->tile->warp_columns % CHUNK_COLUMNS == 0;
}

static bool add_condensing(Plan *plan, const Problem *problem, const Method *method, const Method *fallback,
                           const Cells *cells, const Tally *tally) {
  const Reduction *reduction = problem->epilogue.reduction;
  CondenseParameters parameters = {.sums = problem->out, .cells = cells->view, .tally = tally->partials};
  for (int i = 0; i < reduction->reducer_count; i++) parameters.offsets[i] = reduction->reducers[i].offset;
  Problem unstored = *problem, stored = *problem;
  unstored.out = edges_of(problem);
  problem_redirect_sums(&stored, &problem->out);
  Multiply multiply = multiply_of(method, &unstored);
  multiply.sink = &condense_sink, multiply.sink_parameters = &parameters, multiply.stored = &stored;
  multiply.sweep = hopper_sweep(plan->hardware, method, problem);
  if (!method->source->add_steps(plan, &multiply, method, fallback)) return false;
  if (method->source->serves) add_digest_step(plan, problem, cells, plan->refusal);
  return true;
}

static bool add_stored_piece(Plan *plan, Problem piece, const Method *method, const Method *fallback,
                             const Cells *cells) {
  if (!piece.out.data)
    piece.out = plan_reserve_matrices(plan, piece.sum_type, piece.m, piece.n, &piece.batch, NULL);
  Problem stored = piece;
  problem_redirect_sums(&stored, &piece.out);
  const Multiply multiply = multiply_of(method, &stored);
  if (!method->source->add_steps(plan, &multiply, method, fallback)) return false;
  add_digest_step(plan, &piece, cells, (Condition){0});
  return true;
}

// A span has no room for sums, so its stand-in takes a panel's worth of its rows at a time.
static bool add_stand_in(Plan *plan, const Problem *problem, const Method *method, const Method *fallback,
                         const Cells *cells) {
  Method general = method_generalized(method, problem), general_fallback = {0};
  if (fallback && fallback->family) general_fallback = method_generalized(fallback, problem);
  if (problem->out.data) return add_stored_piece(plan, *problem, &general, &general_fallback, cells);

  int64_t sizes[AXES], origin[AXES];
  problem_piece_sizes(sizes, problem,
                      fold_panel_bytes(plan->hardware) / TYPE_BYTES(problem->sum_type) / problem->n,
                      problem->n);
  const int64_t used = plan->workspace_used;
  for (int64_t i = 0, count = problem_piece_count(problem, sizes); i < count; i++) {
    Problem piece;
    problem_piece(&piece, origin, problem, sizes, i);
    Cells share = *cells;
    share.view = rows_from(&cells->view, origin), share.view.rows = piece.m;
    plan->workspace_used = used;
    if (!add_stored_piece(plan, piece, &general, &general_fallback, &share)) return false;
  }
  return true;
}

bool condense_add_steps(Plan *plan, const Problem *problem, const Method *method, const Method *fallback) {
  if (!suits(problem, method)) return false;
  plan->reduces = true;
  const Tally tally = plan->tally ? *plan->tally : tally_open(role_placeholder(ROLES), problem, 1);
  const Cells cells = reserve_cells(plan, problem, method);
  if (!(plan->general ? add_stand_in(plan, problem, method, fallback, &cells)
                      : add_condensing(plan, problem, method, fallback, &cells, &tally)))
    return false;
  add_gather_step(plan, problem, &tally, &cells);
  return true;
}
