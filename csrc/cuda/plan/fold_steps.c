#include "cuda/plan/fold_steps.h"

#include "cuda/plan/cost/costs.h"
#include "cuda/plan/epilogue_part.h"
#include "cuda/plan/forms.h"
#include "cuda/plan/multiply.h"
#include "cuda/plan/run_steps.h"

enum {
  RESIDENT_WARPS = 32,  // On a multiprocessor.
  WIDEST_BLOCK = 32 * 4 * FOLD_RUN,
  WAITING_BYTES = FOLD_THREADS / 32 * sizeof(Partial),  // Of a block, for one candidate in each warp.
};

// A warp spends ever more on keeping the chosen in order, and few lines would leave most warps idle.
static bool is_wide(const Reduction *reduction, int64_t width) {
  return width > ALWAYS_NARROW && (width > 768 || reduction->line_count <= 2 * width) && width <= 1 << 30;
}

bool selects_widely(const Reduction *reduction) {
  for (int i = 0; i < reduction->reducer_count; i++)
    if (is_wide(reduction, reduction->reducers[i].width)) return true;
  return false;
}

// One warp, or a faster block, merges a line's parts, so past the root of its length they cost more than they
// save.
int64_t fold_parts(const Hardware *hardware, const Problem *band, const int64_t panel[AXES], int64_t limit) {
  int64_t rows = 1;
  for (int axis = AXIS_M; axis < AXES; axis++) rows *= panel[axis];
  const int warps = selects_widely(band->epilogue.reduction) ? WIDE_THREADS / 32 : 1;
  const int64_t wanted = DIVIDE_UP((int64_t)RESIDENT_WARPS / warps * hardware->multiprocessors, rows);
  const int64_t balanced = (int64_t)sqrt((warps > 1 ? 16.0 : 4.0) * (double)band->n /
                                         (double)band->epilogue.reduction->line_bytes);
  const int64_t affordable = MINIMUM(limit, TALLY_BYTES) / tally_bytes(band, 1);
  return MAXIMUM(1, MINIMUM(MINIMUM(wanted, balanced), MINIMUM(affordable, panel[AXIS_N] / WIDEST_BLOCK)));
}

// The fewest lanes, as a shift, that take `count` things at `each` a lane, up to a warp.
static int lane_shift_for(int64_t count, int64_t each) {
  int shift = 0;
  while (shift < 5 && each << shift < count) shift++;
  return shift;
}

static RunGrid fold_grid(Step *step, const Batch *batch, int64_t rows, int64_t row_runs, int lane_shift) {
  const RunGrid grid = run_grid(step, batch, rows, row_runs, 1, lane_shift);
  step->threads = MAXIMUM(FOLD_THREADS, 1 << lane_shift),
  step->blocks = DIVIDE_UP(grid.runs << lane_shift, step->threads);
  return grid;
}

// Enough loads in flight to keep memory busy, while the values fit the registers and the code stays short.
static int lane_runs(const Problem *piece) {
  const Reduction *reduction = piece->epilogue.reduction;
  int bytes = 0;
  for (int i = 0; i < reduction->reducer_count; i++)
    bytes += MAXIMUM(TYPE_BYTES(reduction->reducers[i].type), 4);
  bytes = MAXIMUM(bytes, TYPE_BYTES(piece->sum_type));
  const double instructions = epilogue_instructions(piece);
  return bytes > 16 || instructions > 96 ? 1 : bytes > 4 || instructions > 48 ? 2 : 4;
}

void define_reducers(Step *step, const Reduction *reduction) {
  step_write(step, "#define REDUCERS(X)");
  for (int i = 0; i < reduction->reducer_count; i++) {
    const Reducer *reducer = &reduction->reducers[i];
    step_write(step, " X(%d,%d,%d,%d,%d)", i, reducer->fold, reducer->type, (int)reducer->position,
               reducer_selects(reducer));
  }
  step_write(step, "\n");
}

// The lanes that a selection takes, as a shift; or `others` if there is none.
static int selection_shift(const Reduction *reduction, int others) {
  return selects_widely(reduction) ? __builtin_ctz(WIDE_THREADS) : reduction_selects(reduction) ? 5 : others;
}

// For twice the chosen, if that leaves room for a second block.
static int reserve_wide_room(Step *step, const Hardware *hardware, int64_t width) {
  enum { PLACE_BYTES = sizeof(Partial) + sizeof(uint16_t) };
  const int bytes =
      hardware->multiprocessor_shared_bytes / 2 - RESERVED_SHARED_BYTES - (int)sizeof(WideCounters);
  const int room = (int)MINIMUM(MAXIMUM(2 * width, 4 * WIDE_THREADS), bytes / PLACE_BYTES);
  step->shared_bytes = (int)sizeof(WideCounters) + room * PLACE_BYTES;
  return room;
}

// Each merge moves up to k elements, so the more are chosen, the more wait for it together.
static int reserve_waiting_room(Step *step, const Hardware *hardware, const Reduction *reduction,
                                int selections) {
  if (selects_widely(reduction)) return reserve_wide_room(step, hardware, reduction_widest(reduction));
  const int most = hardware->block_shared_bytes / 3 / selections / WAITING_BYTES;
  const int room = (int)MAXIMUM(32, MINIMUM(reduction_widest(reduction) / 2, most));
  step->shared_bytes = reduction_selects(reduction) * selections * room * WAITING_BYTES;
  return room;
}

static void attach_values(Step *step, EpilogueParameters *parameters, const Problem *piece) {
  Problem unstored = *piece;
  unstored.out = edges_of(piece);
  epilogue_attach(step, parameters, &unstored, false);
  define_reducers(step, piece->epilogue.reduction);
}

static void attach_folder(Step *step, const Hardware *hardware, const Problem *piece, const Tally *tally,
                          int64_t stretch, int lane_shift, int runs) {
  const Reduction *reduction = piece->epilogue.reduction;
  FoldParameters *parameters = STEP_PARAMETERS(step, FoldParameters);
  parameters->grid = fold_grid(step, &piece->batch, piece->m, DIVIDE_UP(piece->n, stretch),
                               selection_shift(reduction, lane_shift));
  parameters->sums = piece->sums, parameters->partials = tally->partials;
  parameters->stretch = stretch, parameters->first_index = tally->first_index;
  parameters->row_step = reduction->row_step, parameters->column_step = reduction->column_step;
  memcpy(parameters->reducers, reduction->reducers, reduction->reducer_count * sizeof(Reducer));
  parameters->waiting_room = reserve_waiting_room(step, hardware, reduction, reduction->reducer_count);
  attach_values(step, &parameters->epilogue, piece);
  step_define(step, "SUMS_FORM", piece->sums.data ? view_form(&piece->sums) : FORM_ABSENT);
  step_define(step, "RUNS", runs);
  step_define(step, "WIDE", selects_widely(reduction));
}

double fold_seconds(const Hardware *hardware, const Problem *piece) {
  enum { FOLD_INSTRUCTIONS = 6 };  // For each value, beyond what a condensing sink spends. It is not fitted.
  const double elements = (double)batch_count(&piece->batch) * (double)piece->m * (double)piece->n;
  const double each =
      epilogue_instructions(piece) + FOLD_INSTRUCTIONS * piece->epilogue.reduction->reducer_count;
  return overlapped(memory_seconds(hardware, elements * TYPE_BYTES(piece->sum_type)),
                    cycles_to_seconds(hardware, elements * each / 128 / hardware->multiprocessors));
}

// Of the wide selection `chosen`, or if that is -1 of the reducers that are none. Each keeps its Partials.
static Reduction share_of(const Reduction *reduction, int chosen) {
  Reduction share = *reduction;
  share.reducer_count = 0;
  for (int i = 0; i < reduction->reducer_count; i++)
    if (chosen == (is_wide(reduction, reduction->reducers[i].width) ? i : -1))
      share.reducers[share.reducer_count++] = reduction->reducers[i];
  return share;
}

static void add_for_each_share(StepAdder *add_step, Plan *plan, const Problem *problem, const Tally *tally) {
  for (int chosen = -1; chosen < problem->epilogue.reduction->reducer_count; chosen++) {
    const Reduction share = share_of(problem->epilogue.reduction, chosen);
    Problem own = *problem;
    own.epilogue.reduction = &share;
    if (share.reducer_count > 0) add_step(plan, &own, tally);
  }
}

// It pays where its candidates are several times as many as a part's share of the chosen.
static bool add_floor_step(Plan *plan, const Problem *piece, const Tally *tally, int64_t stretch) {
  const Reduction *reduction = piece->epilogue.reduction;
  const int64_t parts = DIVIDE_UP(piece->n, stretch);
  if (!tally->floors || !selects_widely(reduction) || parts == 1 ||
      2 * reduction_widest(reduction) > parts * FLOOR_CANDIDATES)
    return false;
  Step *step = plan_add_step(plan, "floor", fold_seconds(plan->hardware, piece));
  if (!step) return true;
  attach_folder(step, plan->hardware, piece, tally, stretch, 0, lane_runs(piece));
  STEP_PARAMETERS(step, FoldParameters)->floors = tally->floors;
  step->shared_bytes = sizeof(WideCounters) + FLOOR_CANDIDATES * sizeof(Partial);
  return true;
}

static void add_fold_step(Plan *plan, const Problem *piece, const Tally *tally) {
  const int64_t stretch = ROUND_UP(DIVIDE_UP(piece->n, tally->partials.columns), WIDEST_BLOCK);
  const bool has_floors = add_floor_step(plan, piece, tally, stretch);
  Step *step = plan_add_step(plan, "fold", fold_seconds(plan->hardware, piece));
  if (!step) return;
  // A wide selection's threads have half the registers.
  const int runs = MINIMUM(lane_runs(piece), selects_widely(piece->epilogue.reduction) ? 2 : 4);
  // A few blocks each pay for the lanes' merge, but a row's lanes should read whole cache lines.
  const int64_t length = MINIMUM(stretch, piece->n), held = (int64_t)runs * FOLD_RUN;
  const int lane_shift = MAXIMUM(lane_shift_for(length, 4 * held), MINIMUM(lane_shift_for(length, held), 3));
  attach_folder(step, plan->hardware, piece, tally, stretch, tally->partials.columns > 1 ? 5 : lane_shift,
                runs);
  STEP_PARAMETERS(step, FoldParameters)->floors = has_floors ? tally->floors : NULL;
}

void add_fold_steps(Plan *plan, const Problem *piece, const Tally *tally) {
  add_for_each_share(add_fold_step, plan, piece, tally);
}

void add_digest_step(Plan *plan, const Problem *piece, const Cells *cells, Condition condition) {
  Step *step = plan_add_step(plan, "digest", condition.flag ? 0 : fold_seconds(plan->hardware, piece));
  if (!step) return;
  DigestParameters *parameters = STEP_PARAMETERS(step, DigestParameters);
  parameters->condition = condition;
  parameters->grid = fold_grid(step, &piece->batch, DIVIDE_UP(piece->m, 16), cells->view.columns, 5);
  step->blocks = MINIMUM(step->blocks, 4 * (int64_t)plan->hardware->multiprocessors);
  parameters->sums = piece->out, parameters->cells = cells->view, parameters->width = cells->width;
  attach_values(step, &parameters->epilogue, piece);
  // All tensor cores lay their sums out alike.
  step_define(step, "ARITHMETIC",
              cells->arithmetic == ARITHMETIC_SCALAR ? ARITHMETIC_SCALAR : ARITHMETIC_HALF);
}

void add_gather_step(Plan *plan, const Problem *piece, const Tally *tally, const Cells *cells) {
  // Cells are written and read, in pieces that use half of each sector.
  const MatrixView *view = &cells->view;
  const double bytes =
      (double)batch_count(&piece->batch) * (double)view->columns * (double)view->column_stride;
  Step *step = plan_add_step(plan, "gather", memory_seconds(plan->hardware, 4 * bytes));
  if (!step) return;
  const int64_t count = DIVIDE_UP(view->columns, tally->partials.columns);
  // Cells lie by columns, so rows have no more lanes than will fill the GPU.
  const int64_t rows = batch_count(&piece->batch) * piece->m * tally->partials.columns;
  const int lane_shift =
      MINIMUM(lane_shift_for(count, 4),
              lane_shift_for(16 * RESIDENT_WARPS * (int64_t)plan->hardware->multiprocessors, rows));
  Problem stored = *piece;
  stored.sums = reduction_selects(piece->epilogue.reduction) ? piece->out : (MatrixView){0};
  attach_folder(step, plan->hardware, &stored, tally, count * cells->width, lane_shift,
                MINIMUM(lane_runs(piece), 2));
  FoldParameters *parameters = STEP_PARAMETERS(step, FoldParameters);
  parameters->cells = *view, parameters->stretch_cells = count, parameters->cell_columns = cells->width;
}

static void add_conclude_step(Plan *plan, const Problem *band, const Tally *tally) {
  const Reduction *reduction = band->epilogue.reduction;
  const bool wide = selects_widely(reduction);
  Step *step = plan_add_step(plan, wide ? "wide_conclude" : "conclude", 0);
  if (!step) return;
  step->general = !wide;
  ConcludeParameters *parameters = STEP_PARAMETERS(step, ConcludeParameters);
  const MatrixView partials = tally_by_lines(tally, reduction);
  const int lane_shift = selection_shift(reduction, lane_shift_for(partials.columns, 2));
  parameters->grid = fold_grid(step, &band->batch, partials.rows, 1, lane_shift);
  parameters->partials = partials, parameters->lines = band->out,
  parameters->first_line = band_first_line(band);
  parameters->reducer_count = reduction->reducer_count, parameters->result_count = reduction->result_count;
  memcpy(parameters->reducers, reduction->reducers, reduction->reducer_count * sizeof(Reducer));
  memcpy(parameters->results, reduction->results, reduction->result_count * sizeof(Reduced));
  parameters->waiting_room = reserve_waiting_room(step, plan->hardware, reduction, 1);
}

void add_conclude_steps(Plan *plan, const Problem *band, const Tally *tally) {
  add_for_each_share(add_conclude_step, plan, band, tally);
}
