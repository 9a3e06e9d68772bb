// The direct kernel's two shapes of run, and its launch.
#include <stdlib.h>

#include "cuda/plan/epilogue_part.h"
#include "cuda/plan/forms.h"
#include "cuda/plan/multiply.h"
#include "cuda/plan/prefetch.h"
#include "cuda/plan/run_steps.h"

static const Tile tiles[] = {
    {.arithmetics = 1 << ARITHMETIC_SCALAR, .rows = 1, .columns = 4, .cluster = 1, .residents = 1},
    {.arithmetics = 1 << ARITHMETIC_SCALAR, .rows = 1, .columns = 1, .cluster = 1, .residents = 1},
};

// It reuses nothing but through the caches, so it is for products that have little to reuse.
static bool offers(const Hardware *hardware, const Problem *problem) {
  (void)hardware;
  const double results = (double)problem->m * (double)problem->n * (double)batch_count(&problem->batch);
  return (MINIMUM(MINIMUM(problem->m, problem->n), problem->k) <= 16 || results <= 16384) && results < 0x1p33;
}

// In runs, if each had a few lanes.
static int64_t capacity(const Hardware *hardware, const Tile *tile) {
  return (int64_t)hardware->multiprocessors * (tile->columns == 1 ? 32 : 256);
}

// The cycles in which a warp's lanes, `lines` runs of `lanes` each, fetch `count` elements apiece from rows.
static double fetch_cycles(const MatrixView *rows, int count, double lines, int lanes) {
  const int bytes = TYPE_BYTES(rows->type);
  const double loads = view_form(rows) & FORM_VECTORS ? ceil(count * bytes / 16.0) : count;
  const double line_span = MINIMUM((double)llabs(rows->row_stride) * lines / 128, lines);
  const double lane_span = MINIMUM((double)llabs(rows->column_stride) * count * lanes / 128, lanes);
  return loads * costs.direct_load_cycles * MAXIMUM(line_span, 1) * MAXIMUM(lane_span, 1);
}

static bool add_step(Plan *plan, const Multiply *multiply) {
  const Problem *problem = multiply->problem;
  const Hardware *hardware = plan->hardware;
  const int run = multiply->tile->columns,
            widest = MAXIMUM(TYPE_BYTES(multiply->a.type), TYPE_BYTES(multiply->b.type));
  const MatrixView b = run == 1 ? multiply->b : matrix_transpose(&multiply->b);
  const int depth_run = run == 1 ? MAXIMUM(4, 16 / widest) : 4;
  const int64_t depth = MINIMUM(multiply->part_depth, problem->k), runs = multiply_units(multiply);

  // Lanes share the depth where that is how b lies in memory, and while the GPU is not full.
  const bool along_depth = view_is_row_major(&multiply->b);
  int lane_shift = 0;
  while (lane_shift < (along_depth || problem->n < 16 ? 5 : 3) && (int64_t)depth_run << lane_shift < depth &&
         (along_depth || runs << lane_shift < 1024 * (int64_t)hardware->multiprocessors))
    lane_shift++;
  const int lanes = 1 << lane_shift;
  const int64_t row_runs = DIVIDE_UP(problem->n, run);
  const double rounds = ceil((double)depth / (depth_run * lanes)),
               across = (double)MINIMUM(row_runs, 32 / lanes);
  const double loads = fetch_cycles(&multiply->a, depth_run, 32.0 / lanes / across, lanes) +
                       (run == 1 ? fetch_cycles(&b, depth_run, across, lanes)
                                 : depth_run * fetch_cycles(&b, run, lanes, (int)across));
  const double products = depth_run * run * 32 /
                          peak_rate(hardware, ARITHMETIC_SCALAR, problem->sum_type, false) *
                          (1 + 4 * costs.direct_product_cycles);
  const double bytes = view_bytes(&multiply->a, &problem->batch) + view_bytes(&b, &problem->batch) +
                       epilogue_bytes(problem) * (double)multiply->parts;
  const double warp_cycles =
      rounds * (loads + products) + run * (epilogue_instructions(problem) / 4 + lane_shift);
  const double byte_factor = run == 1 ? costs.dot_byte_factor : costs.direct_byte_factor;
  Step *step =
      plan_add_step(plan, "direct",
                    run_seconds(hardware, (double)runs * lanes, rounds, warp_cycles, bytes * byte_factor) +
                        unprefetched_seconds(bytes));
  if (!step) return true;

  UntiledParameters *parameters = STEP_PARAMETERS(step, UntiledParameters);
  parameters->condition = plan->condition;
  parameters->grid = run_grid(step, &problem->batch, problem->m, row_runs, multiply->parts, lane_shift);
  parameters->prefetches[0] = prefetch_of(plan, step, &multiply->a, &problem->batch);
  parameters->prefetches[1] = prefetch_of(plan, step, &b, &problem->batch);
  parameters->is_brief = step_is_brief(bytes) && step->blocks <= hardware->multiprocessors / 8;
  parameters->a = multiply->a, parameters->b = b;
  parameters->part_depth = multiply->part_depth;
  step_define(step, "RUN", run);
  step_define(step, "SUM_TYPE", problem->sum_type);
  step_define_form(step, "A_FORM", &multiply->a);
  step_define_form(step, "B_FORM", &b);
  epilogue_attach(step, &parameters->epilogue, problem, false);
  return true;
}

const Family direct_family = {"direct", tiles, COUNT_OF(tiles), offers, NULL, capacity,
                              add_step, NULL,  false,           false,  NULL};
