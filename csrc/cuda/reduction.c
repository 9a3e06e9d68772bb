#include "cuda/reduction.h"

#include <inttypes.h>
#include <stdlib.h>

#include "cuda/condenser.h"
#include "cuda/launch.h"
#include "cuda/plan/fold_steps.h"
#include "cuda/plan/parts/parts.h"
#include "cuda/quantized.h"

// As square as the band allows, which reads the operands the least. But a tall one has about whole waves of
// tiles down it, so that every multiprocessor is busy whatever its width. Rows are padded to whole cache
// lines.
static void choose_panel(int64_t sizes[AXES], const Hardware *hardware, const Problem *band, int64_t bytes) {
  const int64_t wave_rows = 256 * (int64_t)hardware->multiprocessors;
  const int64_t line = 128 / TYPE_BYTES(band->sum_type);
  const int64_t elements = MAXIMUM(bytes / TYPE_BYTES(band->sum_type), line);
  int64_t side = (int64_t)sqrt((double)elements);
  if (2 * side > wave_rows && band->m > side) side = (side + wave_rows / 2) / wave_rows * wave_rows;
  const int64_t height = MINIMUM(band->m, MINIMUM(side, elements / line));
  const int64_t columns = MINIMUM(band->n, elements / height / line * line);
  problem_piece_sizes(sizes, band, elements / ROUND_UP(columns, line), columns);
}

// A piece of a band: whole, with its sums for `out`; and as the product that stores those, and the rest.
typedef struct {
  Problem whole, product, rest;
} BandPanel;

// From `whole`, with the sums at `memory`. Returns their bytes, which are 0 if there is nothing to multiply.
static int64_t panel_part(BandPanel *panel, char *memory) {
  Problem *whole = &panel->whole;
  panel->rest = *whole;
  if (whole->k == 0) return 0;
  Plan layout = {.workspace = memory};
  whole->out = plan_reserve_matrices(&layout, whole->sum_type, whole->m, whole->n, &whole->batch, NULL);
  matrix_drop_unused_strides(&whole->out, &whole->batch);
  panel->rest.sums = whole->out, panel->rest.k = 0;
  panel->product = *whole;
  problem_redirect_sums(&panel->product, &whole->out);
  problem_fold_batch(&panel->product);
  return layout.workspace_bytes;
}

// Its `out` is laid out as sums would be, but has no data.
static Problem without_room(const Problem *piece) {
  BandPanel panel = {.whole = *piece};
  (void)panel_part(&panel, role_placeholder(ROLES));
  panel.whole.out.data = NULL;
  return panel.whole;
}

// Only a selection or a guard stores sums, and the guard is the split's.
static bool may_store(const Problem *band, const Hardware *hardware) {
  Method fallback;
  const bool is_narrow = MAXIMUM(TYPE_BYTES(band->a.type), TYPE_BYTES(band->b.type)) <= 2;
  return reduction_selects(band->epilogue.reduction) ||
         (!is_narrow && split_source.serves(&fallback, hardware, band));
}

// The cells of 16 are seldom larger than one. The shallow kernel's are long, and each of its launches ends
// with a thin wave, so it takes as many as a plan has steps for: a stand-in may need eight for each.
static int span_panels(const Problem *band, const Hardware *hardware) {
  const bool is_shallow = band->a.type == TYPE_FLOAT32 && hardware->float64_slowdown <= 2 &&
                          shallow_family.offers(hardware, band);
  return is_shallow ? PLAN_MOST_STEPS / 8 - 2 : 16;
}

// Few rows make wide panels, of which a selection would store the whole first. After a probe of this many
// columns, it wants about one cell in twelve. One warp folds each row of that, so it must be short.
static int64_t probe_columns(const Problem *band, const int64_t panel[AXES], int64_t panel_bytes) {
  enum { COLUMNS_A_CHOICE = 3072, BYTES_A_COLUMN = 4096 };  // That memory moves while the warp folds one.
  const Reduction *reduction = band->epilogue.reduction;
  const int64_t columns = reduction_widest(reduction) * COLUMNS_A_CHOICE;
  const bool pays = 8 * columns <= panel[AXIS_N] && columns * BYTES_A_COLUMN <= panel_bytes;
  return reduction_selects(reduction) && pays ? columns : 0;
}

// They follow the tally.
static int64_t floors_bytes(const Problem *band, int64_t parts) {
  const bool wanted = parts > 1 && selects_widely(band->epilogue.reduction);
  return wanted * batch_count(&band->batch) * band->m * parts * (int64_t)sizeof(uint64_t);
}

static uint64_t *floors_at(char *memory, const Problem *band, int64_t parts) {
  return floors_bytes(band, parts) ? (uint64_t *)(memory + tally_bytes(band, parts)) : NULL;
}

Status reduction_room(ReductionRoom *room, const Hardware *hardware, const Problem *band, int64_t limit) {
  const int64_t most = MINIMUM(limit / 2, fold_panel_bytes(hardware));
  choose_panel(room->panel, hardware, band, most);
  room->parts = fold_parts(hardware, band, room->panel, limit / 4);
  room->tally_bytes =
      ROUND_UP(tally_bytes(band, room->parts) + floors_bytes(band, room->parts), WORKSPACE_ALIGNMENT);
  BandPanel largest = {.whole = *band};
  problem_cut(&largest.whole, (int64_t[AXES]){0}, room->panel);
  const int64_t sums_bytes = panel_part(&largest, role_placeholder(ROLES));
  room->bytes = room->tally_bytes + sums_bytes;
  const bool is_large =
      sums_bytes > most / 4 && !problem_is_coded(band) && !selects_widely(band->epilogue.reduction);
  room->probe = is_large ? probe_columns(band, room->panel, sums_bytes) : 0;
  // Without a threshold, a selection wants every sum.
  room->condenses = is_large && (room->probe || room->panel[AXIS_N] < band->n ||
                                 !reduction_selects(band->epilogue.reduction));
  room->spans = room->condenses && !may_store(band, hardware);
  choose_panel(room->span, hardware, band, span_panels(band, hardware) * most);
  if (room->bytes <= limit) return STATUS_OK;
  return fail(STATUS_MEMORY_ERROR,
              "memory_limit is %" PRId64 " bytes, but the partial results of this reduction take %" PRId64,
              limit, room->tally_bytes);
}

Status gpu_open_tally(Tally *tally, CUstream stream, char *memory, const Problem *band, int64_t parts) {
  *tally = tally_open(memory, band, parts);
  const size_t words = (size_t)tally_bytes(band, parts) / sizeof(uint32_t);
  return driver_check(driver.fill_words((CUdeviceptr)memory, 0, words, stream), "clearing partial results");
}

// The steps that the same epilogue takes with few lines in many parts, and with many lines.
static void add_other_shapes(StepAdder *add_steps, Plan *plan, Problem problem, Tally tally) {
  Reduction reduction = *problem.epilogue.reduction;
  problem.epilogue.reduction = &reduction;
  tally.partials.columns = problem.n, tally.floors = (uint64_t *)role_placeholder(ROLES);
  reduction.line_count = 0;
  add_steps(plan, &problem, &tally);
  tally.floors = NULL, reduction.line_count = INT64_MAX;
  add_steps(plan, &problem, &tally);
}

// These kernels have no stand-ins. So those of other shapes are loaded with them, and bring no pause later.
static Status run_steps(StepAdder *add_steps, const Device *device, CUstream stream, const Problem *problem,
                        const Tally *tally) {
  Step *steps = aligned_alloc(_Alignof(Step), sizeof(Step) * 3 * MOST_FOLD_STEPS);
  if (!steps) return fail(STATUS_MEMORY_ERROR, "out of host memory while planning");
  CUfunction functions[3 * MOST_FOLD_STEPS] = {NULL};
  bool loaded = false;
  Plan plan = {.hardware = &device->hardware, .steps = steps, .defines = true};
  add_steps(&plan, problem, tally);
  const int count = plan.step_count;
  if (reduction_widest(problem->epilogue.reduction) > ALWAYS_NARROW)
    add_other_shapes(add_steps, &plan, *problem, *tally);
  Status status = steps_load(functions, &loaded, device, steps, plan.step_count, COMPILE_NOW);
  if (status == STATUS_OK) status = steps_launch(device, stream, steps, functions, count);
  free(steps);
  return status;
}

Status gpu_fold(const Device *device, CUstream stream, const Problem *piece, const Tally *tally) {
  return run_steps(add_fold_steps, device, stream, piece, tally);
}

static PlanOptions panel_options(const PlanOptions *options, const ReductionRoom *room) {
  PlanOptions own = *options;
  if (own.workspace_limit < INT64_MAX) own.workspace_limit -= room->bytes;
  return own;
}

// One band on its way.
typedef struct {
  const Device *device;
  CUstream stream;
  const ReductionRoom *room;
  PlanOptions options;
  const Allocator *allocator;
  bool has_multiplied;
} Reducing;

static Status condense(bool *done, Reducing *run, const Problem *whole, const Tally *tally) {
  TRY(gpu_condense(done, run->device, run->stream, whole, tally, &run->options, run->allocator));
  run->has_multiplied |= *done;
  return STATUS_OK;
}

typedef Status PieceFolder(Reducing *run, const Problem *piece, const Tally *tally);

static Status fold_pieces(PieceFolder *fold, Reducing *run, const Problem *problem, const Tally *tally,
                          const int64_t sizes[AXES]) {
  for (int64_t i = 0, count = problem_piece_count(problem, sizes); i < count; i++) {
    Problem piece;
    int64_t origin[AXES];
    problem_piece(&piece, origin, problem, sizes, i);
    const Tally share = tally_of_piece(tally, problem->epilogue.reduction, origin);
    TRY(fold(run, &piece, &share));
  }
  return STATUS_OK;
}

static Status fold_panel(Reducing *run, const Problem *piece, const Tally *tally) {
  BandPanel panel = {.whole = *piece};
  if (panel_part(&panel, run->room->memory + run->room->tally_bytes) > 0) {
    bool condensed = false;
    if (run->room->condenses) TRY(condense(&condensed, run, &panel.whole, tally));
    if (condensed) return STATUS_OK;
    TRY(gpu_multiply_any(run->device, run->stream, &panel.product, &run->options, run->allocator,
                         !run->has_multiplied));
    run->has_multiplied = true;
  }
  return gpu_fold(run->device, run->stream, &panel.rest, tally);
}

static Status fold_span(Reducing *run, const Problem *piece, const Tally *tally) {
  const Problem span = without_room(piece);
  bool condensed = false;
  TRY(condense(&condensed, run, &span, tally));
  return condensed ? STATUS_OK : fold_pieces(fold_panel, run, piece, tally, run->room->panel);
}

// Folds it into the first part, whose threshold a multiply reads, and leaves the rest of the band.
static Status fold_probe(const Reducing *run, Problem *band, Tally *tally) {
  ReductionRoom room = *run->room;
  room.panel[AXIS_N] = room.probe, room.condenses = false;
  Reducing ahead = *run;
  ahead.room = &room, ahead.has_multiplied = true;  // The caller's kernel need not suit it.
  int64_t sizes[AXES];
  memcpy(sizes, band->extents, sizeof sizes);
  const int64_t origin[AXES] = {[AXIS_N] = room.probe};
  Problem probe = *band;
  problem_cut(band, origin, sizes);
  sizes[AXIS_N] = room.probe;
  problem_cut(&probe, (int64_t[AXES]){0}, sizes);
  Tally first = *tally;
  first.partials.columns = 1;
  *tally = tally_of_piece(tally, band->epilogue.reduction, origin);
  return fold_pieces(fold_panel, &ahead, &probe, &first, room.panel);
}

Status gpu_reduce(const Device *device, CUstream stream, const Problem *band, const ReductionRoom *room,
                  const PlanOptions *options, const Allocator *allocator) {
  Tally tally;
  TRY(gpu_open_tally(&tally, stream, room->memory, band, room->parts));
  tally.floors = floors_at(room->memory, band, room->parts);
  Reducing run = {device, stream, room, panel_options(options, room), allocator, false};
  Problem rest = *band;
  Tally share = tally;
  if (room->probe) TRY(fold_probe(&run, &rest, &share));
  if (band->epilogue.reduction->length)
    TRY(room->spans ? fold_pieces(fold_span, &run, &rest, &share, room->span)
                    : fold_pieces(fold_panel, &run, &rest, &share, room->panel));
  return run_steps(add_conclude_steps, device, stream, band, &tally);
}

static Status explain_last_steps(Explanation *explanation, const Hardware *hardware, StepAdder *add_steps,
                                 const Problem *problem, const Tally *tally) {
  Step *steps = aligned_alloc(_Alignof(Step), (explanation->step_count + MOST_FOLD_STEPS) * sizeof(Step));
  if (!steps) return fail(STATUS_MEMORY_ERROR, "out of host memory while planning");
  for (int i = 0; i < explanation->step_count; i++) steps[i] = explanation->steps[i];
  free(explanation->steps);
  explanation->steps = steps;
  Plan plan = {.hardware = hardware, .steps = steps + explanation->step_count, .defines = true};
  add_steps(&plan, problem, tally);
  explanation->step_count += plan.step_count;
  return STATUS_OK;
}

Status gpu_explain_reduction(Explanation *explanation, const Hardware *hardware, const Problem *band,
                             const PlanOptions *options) {
  ReductionRoom room;
  TRY(reduction_room(&room, hardware, band, options->workspace_limit));
  BandPanel panel;
  int64_t origin[AXES];
  problem_piece(&panel.whole, origin, band, room.panel, 0);
  const PlanOptions own = panel_options(options, &room);
  Tally tally = tally_open(role_placeholder(ROLES), band, room.parts);
  tally.floors = floors_at(role_placeholder(ROLES), band, room.parts);
  bool condensed = false, spans = false;
  if (panel_part(&panel, role_placeholder(ROLES)) > 0) {
    Problem span;
    problem_piece(&span, origin, band, room.span, 0);
    span = without_room(&span);
    spans = room.spans && gpu_would_condense(hardware, &span, &own);
    TRY(room.condenses ? gpu_explain_condensing(&condensed, explanation, hardware,
                                                spans ? &span : &panel.whole, &panel.product, &own)
                       : gpu_explain_any(explanation, hardware, &panel.product, &own));
  }
  if (!condensed) explanation->seconds += fold_seconds(hardware, &panel.rest);
  explanation->seconds *= (double)problem_piece_count(band, spans ? room.span : room.panel);
  explanation->workspace_bytes += room.bytes;
  if (!condensed) TRY(explain_last_steps(explanation, hardware, add_fold_steps, &panel.rest, &tally));
  return explain_last_steps(explanation, hardware, add_conclude_steps, band, &tally);
}
