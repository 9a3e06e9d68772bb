// The shallow kernel's tiles, the reductions that it serves, and its launch.
#include "cuda/plan/epilogue_part.h"
#include "cuda/plan/forms.h"
#include "cuda/plan/multiply.h"

enum { DEEPEST = 64, STEP_DEPTH = 8 };

// Four warps each.
static const Tile tiles[] = {
    {1 << ARITHMETIC_DOUBLE, 128, 4096, 32, 4096, .cluster = 1, .residents = 1, .layers = 1},
    {1 << ARITHMETIC_DOUBLE, 64, 512, 16, 512, .cluster = 1, .residents = 1, .layers = 1},
};

// A selection would want sums that are long gone when a cell's best is known.
static bool offers(const Hardware *hardware, const Problem *problem) {
  (void)hardware;
  const Reduction *reduction = problem->epilogue.reduction;
  return reduction && !reduction_selects(reduction) && !problem->cut.axis && problem->k <= DEEPEST;
}

static int64_t capacity(const Hardware *hardware, const Tile *tile) {
  (void)tile;
  return 2 * (int64_t)hardware->multiprocessors;
}

// Only a lone sum, of half the depth, leaves registers for the tall tile, or for a third resident.
static bool is_light(const Problem *problem) {
  const Reduction *reduction = problem->epilogue.reduction;
  return problem->k <= DEEPEST / 2 && reduction->reducer_count == 1 &&
         reduction->reducers[0].fold == FOLD_SUM;
}

static double tile_cycles(const Hardware *hardware, const Multiply *multiply, int depth) {
  enum { OWN_INSTRUCTIONS = 6 };  // For each result.
  const double results =
      (double)multiply->tile->rows * (double)MINIMUM(multiply->tile->columns, multiply->b.rows);
  const double arithmetic = results * depth / peak_rate(hardware, ARITHMETIC_DOUBLE, TYPE_FLOAT64, false);
  const double slowdown = multiply->tile->warp_rows > 16 ? 1 : 1.2;  // Fewer rows share each load.
  return slowdown * overlapped(arithmetic,
                               results * (epilogue_instructions(multiply->problem) + OWN_INSTRUCTIONS) / 128);
}

static bool add_step(Plan *plan, const Multiply *multiply) {
  const Hardware *hardware = plan->hardware;
  const Tile *tile = multiply->tile;
  const int depth = (int)ROUND_UP(multiply->a.columns, STEP_DEPTH);
  const bool is_tall = tile->warp_rows > 16, light = is_light(multiply->problem);
  if (is_tall && !light) return false;
  const int64_t units = multiply_units(multiply);
  const double cycles =
      (double)DIVIDE_UP(units, hardware->multiprocessors) * tile_cycles(hardware, multiply, depth);
  Step *step = plan_add_step(plan, "shallow", cycles_to_seconds(hardware, cycles));
  if (!step) return true;

  step->blocks = units, step->threads = 32 * tile->rows / tile->warp_rows;
  step->shared_bytes = step->threads / 2 * depth * (int)sizeof(double);
  const int residents = light && !is_tall ? 3 : 2;
  Multiply rounded = *multiply;  // As its sums are, before they are digested.
  rounded.sum_type = TYPE_FLOAT32;
  multiply_attach(step, STEP_PARAMETERS(step, MultiplyParameters), plan, &rounded, residents);
  // One band: blocks that run together then have tiles of one width, and end together.
  ScheduleParameters *schedule = &STEP_PARAMETERS(step, MultiplyParameters)->schedule;
  schedule->band_places = schedule->places,
  schedule->band_rows = schedule->last_band_rows = divisor_of(schedule->rows);
  step_define(step, "RESIDENTS", residents);
  step_define(step, "WARP_ROWS", tile->warp_rows);
  step_define(step, "STEPS", depth / STEP_DEPTH);
  step_define(step, "A_FORM", view_form(&multiply->a) & ~FORM_VECTORS);
  step_define(step, "B_FORM", view_form(&multiply->b) & ~FORM_VECTORS);
  return true;
}

static void generalize(Method *method, const Problem *problem) {
  method->family = &portable_family;
  portable_family.generalize(method, problem);
}

const Family shallow_family = {"shallow",  tiles, COUNT_OF(tiles), offers, NULL, capacity, add_step,
                               generalize, true,  false,           NULL};
