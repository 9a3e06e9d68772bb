// Coded tiles take weights 128 rows at a time, so none can be fitted to the GPU. The multiprocessors that one
// wave of them leaves idle take the tail of each one's depth. That is split-K in two uneven parts, with the
// same bits, but the kernel adds them itself.
#include "cuda/plan/parts/parts.h"
#include "cuda/plan/prefetch.h"

// A helper takes as long to start a tail and to park it as to multiply so much of the depth, with any tile.
enum { PARKING_DEPTH = 200 };

static bool offers(const Problem *problem, const Method *method) {
  return (method->source == &coded_source || method->source == &levels_source) &&
         method->family == &hopper_family && method->tile->cluster == 1 && method->tile->residents == 1 &&
         !problem->cut.axis && batch_count(&problem->batch) == 1;
}

static int64_t helpers_for(const Hardware *hardware, int64_t tiles) {
  return MINIMUM(hardware->multiprocessors - tiles, tiles);
}

// The longest tails with which the helpers end one parking ahead of the owners.
static int64_t head_depth(const Hardware *hardware, const Multiply *multiply, int granule) {
  const int64_t depth = multiply->problem->k, tiles = multiply_units(multiply),
                helpers = helpers_for(hardware, tiles);
  if (helpers <= 0) return 0;
  // Scales come in vectors only if no block is cut.
  const Coding *coding = problem_coding(multiply->problem, &multiply->problem->a);
  if (coding && coding->block_columns == 2 * (int64_t)granule) granule *= 2;
  const int64_t head = ROUND_UP(depth - depth / (DIVIDE_UP(tiles, helpers) + 1) + PARKING_DEPTH, granule);
  return head < depth ? head : 0;
}

// What joining adds to the owners' `seconds`, on an H100. Under the widest tiles the helpers also lower the
// clock.
static double joining_seconds(const Tile *tile, double seconds) {
  return 0.5e-6 + 4e-9 * tile->columns + (tile->columns > 128) * 0.015 * seconds;
}

static bool add_steps(Plan *plan, const Multiply *multiply, const Method *method, const Method *fallback) {
  const Tile *tile = method->tile;
  const Problem tiled = source_tiled(method->source, multiply->problem);
  const int64_t tiles = grid_of_tiles(&tiled, tile->rows, tile->columns).places;
  Tails tails = {.helpers = (int)helpers_for(plan->hardware, tiles)};
  tails.sums = plan_reserve(plan, tiles * tile->rows * tile->columns * TYPE_BYTES(multiply->sum_type));
  tails.marks = (uint64_t *)plan_reserve(plan, tiles * tile->rows / 64 * (int64_t)sizeof *tails.marks);
  const double before = plan->seconds;
  if (!method->source->add_steps(plan, multiply, method, fallback)) return false;
  plan->seconds += joining_seconds(tile, plan->seconds - before);
  if (!plan->steps) return true;

  Step *step = &plan->steps[plan->step_count - 1];
  MultiplyParameters *parameters = &STEP_PARAMETERS(step, HopperParameters)->multiply;
  step->blocks = tiles + tails.helpers, parameters->schedule.tails = tails;
  // Each tail would begin with a wait for memory.
  const Coding *coding = problem_coding(&tiled, &tiled.a);
  if (coding && !parameters->prefetches[0].bytes)
    parameters->prefetches[0] = prefetch_of(plan, step, &coding->scales, &tiled.batch);
  return true;
}

const Schedule tails_schedule = {.header = "kernels/schedule/tails.h",
                                 .suffix = "_tails",
                                 .sink = &store_sink,
                                 .offers = offers,
                                 .grid = grid_of_tiles,
                                 .head_depth = head_depth,
                                 .add_steps = add_steps};
