#include "run/streaming/tiling_choice.h"

#include <inttypes.h>
#include <stdlib.h>

#include "cuda/plan/fold_steps.h"
#include "cuda/plan_cache.h"

enum {
  MOST_SLOTS = 256,
  ALIGNMENT = 256,
  // Narrower panels starve the kernels, and are tried only when the limit leaves nothing else.
  USUAL_NARROWEST = 256,
  NARROWEST = 16,
  // What it costs a thread to start on another line of a panel, in bytes that it could have copied.
  LINE_COST_BYTES = 256,
};

static const double CALL_SECONDS = 200e-6;  // Waking the threads, and the first and last chunks.
static const double STEP_SECONDS = 30e-6, KERNEL_SECONDS = 8e-6;
static const double LONGEST_STEP_SECONDS = 0.1;  // An interrupt waits for the kernels in flight.
static const double SECONDS_PER_BYTE_HELD = 1e-13;
static const double DUPLEX_GAIN = 1.3;  // Both directions together, over one alone.

// The driver does not tell, so assume the PCIe generation that came with the GPU's.
static double link_bandwidth(const Hardware *hardware) {
  return hardware->generation >= 90 ? 45e9 : hardware->generation >= 80 ? 22e9 : 11e9;
}

// From generous to frugal. An operand's panels are kept for reuse along the loops up to `reuse`.
typedef struct {
  int reuse, spare_slots, result_slots;
} Policy;
static const Policy POLICIES[] = {
    {AXES - 1, 2, 3}, {AXIS_M, 2, 2}, {AXIS_N, 1, 2}, {AXIS_K, 1, 2}, {AXIS_K, 1, 1}};

typedef struct {
  const Hardware *hardware;
  const Nest *nest;
  int64_t limit, narrowest;
  bool tight;
  double multiply_seconds;  // The planner's figures for the whole product.
  int64_t whole_workspace;
  Tiling best;
  const Nest *best_nest;
} TilingSearch;

// A tiling that is being weighed. Counts are floats, whose products cannot overflow.
typedef struct {
  Tiling tiling;
  double parts[AXES], batches;
  double panel_cost[ROLES];  // Bytes, and what the host loses on short lines.
  double up, down;           // In all, in the same unit.
} TilingTrial;

static double cost_of_panel(int role, int64_t bytes, const Nest *nest, const int64_t panel[AXES]) {
  const MatrixView *view = &nest->problem.tensors[role];
  const int64_t row_stride = llabs(view->row_stride), column_stride = llabs(view->column_stride);
  const int along = row_stride && (!column_stride || row_stride < column_stride) ? role_axes(role).rows
                                                                                 : role_axes(role).columns;
  if (panel[along] == nest->extents[along]) return (double)bytes;
  return (double)bytes * (1 + LINE_COST_BYTES / ((double)panel[along] * TYPE_BYTES(view->type)));
}

// How an operand fares in its cache.
typedef struct {
  double distinct, kept;  // Panels in all, and at once.
  double volume;          // Its size in whole panels.
  double passes;          // How often each panel is sent.
} Traffic;

static Traffic trace(int role, int reuse, const TilingTrial *trial, const Nest *nest) {
  Traffic traffic = {1, 1, 1, 1};
  bool evicted = false;  // Whether a loop inside this one has already run through more panels than are kept.
  for (int axis = 0; axis < AXES; axis++) {
    const double parts = trial->parts[axis];
    if (parts == 1) continue;
    if (problem_stride(&nest->problem, role, axis)) {
      traffic.distinct *= parts;
      traffic.volume *= (double)nest->extents[axis] / (double)trial->tiling.panel[axis];
      evicted = true;
    } else if (axis <= reuse) {
      traffic.kept = traffic.distinct;
      evicted = false;
    } else if (evicted) {
      traffic.passes *= parts;
    }
  }
  return traffic;
}

// When b's panels are a's, either the whole matrix stays, or each block has its two panels sent anew.
static Traffic trace_shared(const Policy *policy, const TilingTrial *trial, const Nest *nest) {
  const double rows = trial->parts[AXIS_M];
  Traffic traffic = trace(ROLE_A, AXIS_K, trial, nest);
  traffic.kept = rows == 1 ? 1 : policy->reuse >= AXIS_M ? rows * trial->parts[AXIS_K] : 3;
  traffic.passes = policy->reuse >= AXIS_M ? 1 : nest->symmetric ? rows : 2 * rows - 1;
  return traffic;
}

// Gives out the slots, and counts the traffic. False if they exceed the limit.
static bool assign_slots(TilingTrial *trial, const Policy *policy, const TilingSearch *search) {
  const Nest *nest = search->nest;
  Tiling *tiling = &trial->tiling;
  double bytes = (double)tiling->sums_bytes + (double)tiling->workspace_bytes + (double)tiling->tally_bytes;
  trial->up = 0;
  FOR_EACH_ROLE (i, &nest->problem) {
    if (!tiling->slot_bytes[i]) continue;
    const Traffic traffic = i == ROLE_A && tiling->shared ? trace_shared(policy, trial, nest)
                                                          : trace(i, policy->reuse, trial, nest);
    const double slots =
        fmin(traffic.distinct, i == ROLE_OUT ? policy->result_slots : traffic.kept + policy->spare_slots);
    if (slots > MOST_SLOTS) return false;
    tiling->slots[i] = (int)slots;
    bytes += slots * (double)tiling->slot_bytes[i];
    if (i == ROLE_OUT)
      trial->down = traffic.volume * trial->panel_cost[i];
    else
      trial->up += traffic.passes * traffic.volume * trial->panel_cost[i];
  }
  if (bytes > (double)search->limit) return false;
  tiling->bytes = (int64_t)bytes;
  return true;
}

// The longest of the chains that nothing can overlap, in seconds.
static double estimate(const TilingTrial *trial, const TilingSearch *search) {
  const Nest *nest = search->nest;
  const Tiling *tiling = &trial->tiling;
  const double *parts = trial->parts, link = link_bandwidth(search->hardware);
  const double depth = parts[AXIS_K], rows = parts[AXIS_M] * trial->batches;
  const double blocks = rows * (nest->symmetric ? (parts[AXIS_N] + 1) / 2 : parts[AXIS_N]),
               steps = blocks * depth;

  // Besides its share of the arithmetic, a step packs its panels and updates its block.
  const double touched =
      2 * (trial->panel_cost[ROLE_A] + trial->panel_cost[ROLE_B]) +
      (depth > 1 ? 2 : 1) * (double)MAXIMUM(tiling->slot_bytes[ROLE_OUT], tiling->sums_bytes);
  const double step =
      search->multiply_seconds / steps + touched / search->hardware->memory_bandwidth + KERNEL_SECONDS;
  const double up = trial->up / link, down = trial->down / link, compute = steps * step;
  const double a = trial->panel_cost[ROLE_A] / link, b = trial->panel_cost[ROLE_B] / link;
  const double block_down = trial->panel_cost[ROLE_OUT] / link;

  const double first_block = a + b + step + (depth - 1) * fmax(a + b, step);
  const double first_row = fmin(up, depth * (a + b * parts[AXIS_N]));
  double seconds = fmax(up, first_row + compute * (1 - 1 / rows)) + step + block_down;
  seconds = fmax(seconds, a + b + compute + block_down);
  seconds = fmax(seconds, first_block + fmax(down, block_down + (up - depth * (a + b) + down - block_down) /
                                                                    DUPLEX_GAIN));
  if (tiling->shared) seconds = fmax(seconds, up + (down * (2 - 1 / parts[AXIS_M]) + compute / depth) / rows);
  if (tiling->slots[ROLE_OUT] == 1 && !tiling->sums_bytes) seconds += down - block_down;
  if (step > LONGEST_STEP_SECONDS) seconds *= step / LONGEST_STEP_SECONDS;
  return CALL_SECONDS + seconds + steps * STEP_SECONDS + (double)tiling->bytes * SECONDS_PER_BYTE_HELD;
}

static void measure_panels(TilingTrial *trial, const TilingSearch *search) {
  const Nest *nest = search->nest;
  Tiling *tiling = &trial->tiling;
  trial->batches = 1;
  for (int axis = 0; axis < AXES; axis++) {
    const int64_t parts = DIVIDE_UP(nest->extents[axis], tiling->panel[axis]);
    trial->parts[axis] = (double)parts;
    if (axis >= AXIS_BATCH) trial->batches *= (double)parts;
  }
  FOR_EACH_ROLE (i, &nest->problem) {
    if (i == ROLE_B && tiling->shared) continue;
    tiling->slot_bytes[i] = panel_bytes(nest, i, nest->problem.tensors[i].type, tiling->panel);
    trial->panel_cost[i] = cost_of_panel(i, tiling->slot_bytes[i], nest, tiling->panel);
  }
  if (nest_finishes_apart(nest, tiling) || (nest->symmetric && trial->parts[AXIS_M] > 1))
    tiling->sums_bytes = panel_bytes(nest, ROLE_OUT, nest->problem.sum_type, tiling->panel);
  if (nest->problem.epilogue.reduction) {
    const int64_t each = ROUND_UP(tally_bytes(&nest->problem, 1), ALIGNMENT);
    tiling->tally_parts = fold_parts(search->hardware, &nest->problem, tiling->panel, search->limit / 4);
    tiling->tally_bytes = tiling->tally_parts * each;
  }
  // A plan that wants workspace mostly wants room to pack its operands. The planner has the last word.
  const int64_t packed = tiling->slot_bytes[ROLE_A] + tiling->slot_bytes[tiling->shared ? ROLE_A : ROLE_B];
  tiling->workspace_bytes = MINIMUM(MINIMUM(search->whole_workspace, packed + packed / 8), search->limit / 3);
}

static void weigh(TilingSearch *search, const int64_t panel[AXES], bool shared) {
  TilingTrial trial = {.tiling.shared = shared};
  memcpy(trial.tiling.panel, panel, sizeof trial.tiling.panel);
  measure_panels(&trial, search);
  const int64_t folded_bytes = MAXIMUM(trial.tiling.sums_bytes, panel[AXIS_N]);  // Also with no sums.
  if (search->nest->problem.epilogue.reduction && folded_bytes > fold_panel_bytes(search->hardware)) return;
  for (int i = 0; i < COUNT_OF(POLICIES); i++) {
    if (!assign_slots(&trial, &POLICIES[i], search)) continue;
    trial.tiling.moved_bytes = trial.up + trial.down;
    trial.tiling.seconds = estimate(&trial, search);
    if (trial.tiling.seconds < search->best.seconds)
      search->best = trial.tiling, search->best_nest = search->nest;
    return;
  }
}

static void consider(TilingSearch *search, const int64_t panel[AXES]) {
  const Nest *nest = search->nest;
  const bool square = panel[AXIS_M] == panel[AXIS_N];
  if (square &&
      (nest->kinship == B_IS_A_TRANSPOSED || (nest->kinship == B_IS_A && panel[AXIS_K] == panel[AXIS_M])))
    weigh(search, panel, true);
  if (!nest->symmetric) weigh(search, panel, false);
}

// Cuts an axis into more, nearly equal, parts. False when they would be too narrow.
static bool narrow(int64_t *panel, int64_t extent, int64_t narrowest, bool finely) {
  if (*panel <= narrowest) return false;
  const int64_t parts = DIVIDE_UP(extent, *panel), more = finely ? parts + DIVIDE_UP(parts, 3) : 2 * parts;
  const int64_t granule = narrowest == USUAL_NARROWEST ? narrowest / 2 : narrowest;
  const int64_t even = ROUND_UP(DIVIDE_UP(extent, more), granule), next = (*panel - 1) / granule * granule;
  *panel = MAXIMUM(narrowest, MINIMUM(even, next));
  return true;
}

// Whether so many steps would cost more, by their number alone, than the best tiling so far.
static bool too_many_steps(const TilingSearch *search, const int64_t panel[AXES]) {
  double steps = search->nest->symmetric ? 0.5 : 1;
  for (int axis = 0; axis < AXES; axis++) steps *= (double)search->nest->extents[axis] / (double)panel[axis];
  return steps * STEP_SECONDS > search->best.seconds;
}

// Tries every width of `axis` and of the axes inside it.
// NOLINTNEXTLINE(misc-no-recursion): it is three calls deep.
static void cut_matrices(TilingSearch *search, int64_t panel[AXES], int axis) {
  const int64_t extent = search->nest->extents[axis];
  const bool tied = axis == AXIS_N && search->nest->symmetric;
  if (tied) panel[axis] = panel[AXIS_M];
  do {
    if (too_many_steps(search, panel)) break;
    if (axis == AXIS_K)
      consider(search, panel);
    else
      cut_matrices(search, panel, axis - 1);
  } while (!tied && narrow(&panel[axis], extent, search->narrowest, search->tight));
  panel[axis] = extent;
}

// The batch is cut first, from its outermost axis, and matrices only once a panel holds a single one.
static void explore(TilingSearch *search, const Nest *nest) {
  int64_t panel[AXES];
  search->nest = nest;
  memcpy(panel, nest->extents, sizeof panel);
  for (int axis = AXES - 1; axis >= AXIS_BATCH; axis--)
    for (; panel[axis] > 1; narrow(&panel[axis], nest->extents[axis], 1, false)) consider(search, panel);
  cut_matrices(search, panel, AXIS_M);
}

// A step's problem at made-up addresses, since the planner reads only their alignment and equality.
static void sketch_step(Problem *problem, const PanelStep *step, const Nest *nest, const Tiling *tiling) {
  char *addresses[ROLES];
  for (int i = 0; i < ROLES; i++) addresses[i] = role_placeholder(i);
  if (tiling->shared && step->origin[AXIS_M] == step->origin[AXIS_N]) addresses[ROLE_B] = addresses[ROLE_A];
  step_problem(problem, step, addresses, role_placeholder(ROLES), nest, tiling);
}

static Status ask_planner(double *seconds, int64_t *workspace_bytes, const PanelStep *step,
                          const TilingSearch *search, const Tiling *tiling, const PlanOptions *options) {
  Problem problem;
  sketch_step(&problem, step, search->nest, tiling);
  return gpu_estimate(seconds, workspace_bytes, search->hardware, &problem, options);
}

static Status size_up_whole(TilingSearch *search) {
  const Nest *nest = search->nest;
  Tiling whole = {.shared = nest->symmetric};
  memcpy(whole.panel, nest->extents, sizeof whole.panel);
  TRY(ask_planner(&search->multiply_seconds, &search->whole_workspace, &(PanelStep){0}, search, &whole,
                  &(PlanOptions){.workspace_limit = INT64_MAX}));
  double bytes = 0;
  FOR_EACH_ROLE (i, &nest->problem)
    bytes += (double)panel_bytes(nest, i, nest->problem.tensors[i].type, whole.panel);
  search->tight = bytes > (double)search->limit;
  return STATUS_OK;
}

// What the panels leave of the limit.
static int64_t room_for_workspace(const Tiling *tiling, int64_t limit) {
  return (limit - (tiling->bytes - tiling->workspace_bytes)) / ALIGNMENT * ALIGNMENT;
}

// Replaces the guess by what the planner wants for the first block, and for one off the diagonal.
static Status settle_workspace(Tiling *tiling, const TilingSearch *search, const char *kernel) {
  const int64_t room = room_for_workspace(tiling, search->limit);
  double seconds;
  int64_t first, second = 0;
  TRY(ask_planner(&seconds, &first, &(PanelStep){0}, search, tiling,
                  &(PlanOptions){.kernel = kernel, .workspace_limit = room}));
  if (tiling->shared && tiling->panel[AXIS_M] < search->nest->extents[AXIS_M])
    TRY(ask_planner(&seconds, &second, &(PanelStep){.origin[AXIS_M] = tiling->panel[AXIS_M]}, search, tiling,
                    &(PlanOptions){.kernel = NULL, .workspace_limit = room}));
  tiling->bytes -= tiling->workspace_bytes;
  tiling->workspace_bytes = ROUND_UP(MAXIMUM(first, second), ALIGNMENT);
  tiling->bytes += tiling->workspace_bytes;
  return STATUS_OK;
}

// Some of the GPU is left to other libraries, and to the driver.
static int64_t usable_bytes(const Hardware *hardware, int64_t limit) {
  return MINIMUM(limit, hardware->memory_bytes / 4 * 3);
}

static Status tiling_choose(Tiling *tiling, Nest *nest, const Hardware *hardware, const Problem *problem,
                            const char *kernel, int64_t limit) {
  Nest transposed;
  nest_describe(nest, problem, false);
  nest_describe(&transposed, problem, true);

  TilingSearch search = {
      .hardware = hardware, .nest = nest, .limit = usable_bytes(hardware, limit), .best.seconds = INFINITY};
  TRY(size_up_whole(&search));
  for (search.narrowest = USUAL_NARROWEST; !search.best_nest && search.narrowest >= NARROWEST;
       search.narrowest /= 4) {
    explore(&search, nest);
    if (!nest->symmetric && !problem->epilogue.reduction) explore(&search, &transposed);
  }
  if (!search.best_nest)
    return fail(STATUS_MEMORY_ERROR,
                "%" PRId64
                " bytes of GPU memory cannot hold the smallest panels of this product: free some, or raise "
                "memory_limit (1 MiB always does)",
                limit);
  *tiling = search.best;
  tiling->transposed = search.best_nest != nest;
  if (tiling->transposed) *nest = transposed;
  search.nest = nest;
  return settle_workspace(tiling, &search, kernel);
}

// Choosing can take a good part of a middling product's time.
Status tiling_recall(Tiling *tiling, Nest *nest, const Device *device, const Problem *problem,
                     const char *kernel, int64_t limit) {
  PlanKey key;
  Problem outline;
  plan_key_make(&key, &outline, problem, PLANNED_STREAMING, device,
                &(PlanOptions){.kernel = kernel, .workspace_limit = limit});
  if (!plan_cache_find(tiling, &key)) {
    TRY(tiling_choose(tiling, nest, &device->hardware, &outline, kernel, limit));
    plan_cache_store(&key, tiling, sizeof *tiling);
  }
  nest_describe(nest, problem, tiling->transposed);
  return STATUS_OK;
}

Status tiling_explain(Explanation *explanation, const Hardware *hardware, const Problem *problem,
                      const char *kernel, int64_t limit) {
  Tiling tiling;
  Nest nest;
  Problem first;
  TRY(tiling_choose(&tiling, &nest, hardware, problem, kernel, limit));
  sketch_step(&first, &(PanelStep){0}, &nest, &tiling);
  TRY(gpu_explain(
      explanation, hardware, &first,
      &(PlanOptions){.kernel = kernel,
                     .workspace_limit = room_for_workspace(&tiling, usable_bytes(hardware, limit))}));
  explanation->seconds = tiling.seconds;
  explanation->workspace_bytes = tiling.bytes;
  return STATUS_OK;
}
