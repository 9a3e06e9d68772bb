#include "cuda/plan/multiply.h"

#include "cuda/plan/arithmetic.h"
#include "cuda/plan/epilogue_part.h"
#include "cuda/plan/prefetch.h"

Problem source_tiled(const Source *source, const Problem *problem) {
  Problem tiled = *problem;
  if (source->turns && source->turns(problem)) problem_transpose(&tiled);
  return tiled;
}

Multiply multiply_of(const Method *method, const Problem *problem) {
  const int arithmetic = method->arithmetic;
  const ElementType a_type = arithmetic_shared_type(arithmetic, problem, problem->a.type);
  // The depth of a group is known only to the GPU. Estimates take the mean.
  const int64_t segments = problem->cut.axis == CUT_DEPTH ? problem->batch.sizes[0] : 1;
  return (Multiply){
      .problem = problem,
      .stored = problem,
      .tile = method->tile,
      .source = method->source,
      .schedule = method->schedule,
      .sink = method->sink,
      .arithmetic = arithmetic,
      .a_type = a_type,
      .b_type = arithmetic_shared_type(arithmetic, problem, problem->b.type),
      .sum_type = arithmetic_sum_type(arithmetic, problem),
      .a = problem->a,
      .b = matrix_transpose(&problem->b),
      .parts = method->schedule->head_depth ? 1 : DIVIDE_UP(problem->k, method->part_depth),
      .part_depth = DIVIDE_UP(method->part_depth, segments),
      .copies = method->copies,
      .a_bits = 8 * TYPE_BYTES(a_type),
      .column_spread = 1 + (method->source->spreads_complex && TYPE_IS_COMPLEX(problem->sum_type)),
      .run_stages = 1};
}

UnitGrid multiply_grid(const Multiply *multiply) {
  const Tile *tile = multiply->tile;
  return multiply->schedule->grid(
      multiply->problem, tile->rows * tile_blocks_down(tile),
      tile->columns * tile_blocks_across(tile) * MAXIMUM(multiply->sweep, 1) / multiply->column_spread);
}

int64_t multiply_units(const Multiply *multiply) {
  const Batch batch = problem_result_batch(multiply->problem);
  return multiply_grid(multiply).places * multiply->parts * batch_count(&batch);
}

Batch multiply_read_batch(const Problem *problem) {
  if (!CUTS_LINES(problem->cut.axis)) return problem->batch;
  const double lines = (double)problem->extents[cut_axis(problem->cut.axis)],
               groups = (double)problem->batch.sizes[0];
  return (Batch){{(int64_t)ceil(groups * -expm1(-lines / groups)), 1, 1}};
}

bool multiply_cuts_depth(const Multiply *multiply) {
  return multiply->problem->cut.axis == CUT_DEPTH && multiply->arithmetic != ARITHMETIC_SPLIT;
}

bool multiply_cuts_lines(const Multiply *multiply, const MatrixView *operand) {
  return multiply->problem->cut.axis == (operand == &multiply->a ? CUT_ROWS : CUT_COLUMNS);
}

bool multiply_has_short_depth(const Multiply *multiply) {
  return multiply->arithmetic == ARITHMETIC_DOUBLE && !TYPE_IS_COMPLEX(multiply->sum_type) &&
         multiply->part_depth <= 512;
}

// Tiles that run together cover about a square of the result, which asks the least of memory. But where
// results are most of the traffic, and b stays in the L2, they are best written row after row.
int64_t multiply_band_rows(const Hardware *hardware, const Multiply *multiply, int residents) {
  enum { RESIDENT_BYTES = 4 << 20 };
  const UnitGrid grid = multiply_grid(multiply);
  if (multiply->band_rows) return MINIMUM(multiply->band_rows, grid.rows);
  if (multiply_has_short_depth(multiply) && !multiply->problem->cut.axis &&
      (double)multiply->b.rows * (double)multiply->b.columns * TYPE_BYTES(multiply->b_type) <= RESIDENT_BYTES)
    return 1;
  const double area =
      (double)hardware->multiprocessors * residents * multiply->tile->rows * multiply->tile->columns;
  return MINIMUM(MAXIMUM((int64_t)sqrt(area) / grid.side, 1), grid.rows);
}

bool multiply_epilogue_fits(const Multiply *multiply) {
  const int results = multiply->tile->warp_rows * multiply->tile->warp_columns / 32;
  return results <= 8 || results * multiply->sink->images * epilogue_instructions(multiply->problem) <= 6144;
}

bool multiply_may_stage(const Multiply *multiply) {
  return multiply->arithmetic != ARITHMETIC_SCALAR && !multiply->source->selective &&
         (!multiply->sink->may_stage || multiply->sink->may_stage(multiply->problem));
}

static ScheduleParameters schedule_of(const Multiply *multiply, int64_t band) {
  const UnitGrid grid = multiply_grid(multiply);
  return (ScheduleParameters){.batch = multiply->problem->batch,
                              .units = multiply_units(multiply),
                              .rows = grid.rows,
                              .columns = grid.columns,
                              .places = divisor_of(grid.places),
                              .parts = divisor_of(multiply->parts),
                              .band_places = divisor_of(band * grid.columns),
                              .band_rows = divisor_of(band),
                              .last_band_rows = divisor_of((grid.rows - 1) % band + 1),
                              .depth = multiply->b.columns,
                              .part_depth = multiply->part_depth,
                              .sweep = multiply->sweep};
}

static void define_parts(Step *step, const Multiply *multiply) {
  step_include(step, "SOURCE", multiply->source->header);
  step_include(step, "SCHEDULE", multiply->schedule->header);
  step_include(step, "SINK", multiply->sink->header);
  step_define(step, "SWEEPS", multiply->sweep > 0);
  step_define(step, "THREADS", step->threads);
  step_define(step, "TILE_ROWS", multiply->tile->rows);
  step_define(step, "TILE_COLUMNS", multiply->tile->columns);
  step_define(step, "ARITHMETIC", multiply->arithmetic);
  step_define(step, "A_TYPE", multiply->a_type);
  step_define(step, "A_BITS", multiply->a_bits);
  step_define(step, "B_TYPE", multiply->b_type);
  step_define(step, "SUM_TYPE", multiply->sum_type);
  step_define(step, "SELECTIVE", multiply->source->selective);
  step_define(step, "COLUMN_SPREAD", multiply->column_spread);
}

void multiply_attach(Step *step, MultiplyParameters *parameters, const Plan *plan, const Multiply *multiply,
                     int residents) {
  parameters->prefetches[0] = prefetch_of(plan, step, &multiply->a, &multiply->problem->batch);
  parameters->prefetches[1] = prefetch_of(plan, step, &multiply->b, &multiply->problem->batch);
  parameters->condition = plan->condition;
  parameters->schedule = schedule_of(multiply, multiply_band_rows(plan->hardware, multiply, residents));
  parameters->schedule.cuts = plan->cuts;
  if (multiply->schedule->attach) multiply->schedule->attach(&parameters->schedule, multiply);
  if (multiply->problem->cut.axis) step_define(step, "CUT", (int)multiply->problem->cut.axis);
  parameters->a = multiply->a, parameters->b = multiply->b;
  const Source *source = multiply->source;
  EpilogueParameters *epilogue = source->attach ? &parameters->epilogue : (void *)parameters->source;
  if (source->attach)
    source->attach(step, parameters->source, plan->hardware, multiply);
  else
    step_define(step, "BARE_SOURCE", true);
  if (multiply->sink->attach) multiply->sink->attach(step, epilogue->sink, multiply);
  if (step->definitions_length >= 0) define_parts(step, multiply);
  const bool in_pairs = multiply->arithmetic != ARITHMETIC_SCALAR && multiply->column_spread == 1 &&
                        multiply->sink->images == 1;
  epilogue_attach(step, epilogue, multiply->problem, in_pairs);
}
