#include "cuda/plan/multiply.h"

#include "cuda/plan/epilogue_part.h"
#include "cuda/plan/forms.h"
#include "cuda/plan/prefetch.h"

UnitGrid multiply_grid(const Multiply *multiply) {
  const int rows = multiply->tile->rows * multiply->tile->cluster;
  const int columns = multiply->tile->columns / multiply_column_spread(multiply);
  if (!multiply->triangle) {
    const int64_t down = DIVIDE_UP(multiply->problem->m, rows),
                  across = DIVIDE_UP(multiply->problem->n, columns);
    return (UnitGrid){down, across, down * across, rows};
  }
  const int side = MAXIMUM(rows, columns), per_square = side / MINIMUM(rows, columns);
  const int64_t squares = DIVIDE_UP(multiply->problem->m, side);
  return (UnitGrid){squares, squares, squares * (squares + 1) / 2 * per_square, side};
}

int64_t multiply_units(const Multiply *multiply) {
  return multiply_grid(multiply).places * multiply->parts * batch_count(&multiply->problem->batch);
}

// Tiles that run together cover about a square of the result, which asks the least of memory.
int64_t multiply_band_rows(const Hardware *hardware, const Multiply *multiply, int residents) {
  const UnitGrid grid = multiply_grid(multiply);
  const double area =
      (double)hardware->multiprocessors * residents * multiply->tile->rows * multiply->tile->columns;
  return MINIMUM(MAXIMUM((int64_t)sqrt(area) / grid.side, 1), grid.rows);
}

bool multiply_epilogue_fits(const Multiply *multiply) {
  const int results = multiply->tile->warp_rows * multiply->tile->warp_columns / 32;
  return results <= 8 ||
         results * (1 + multiply->triangle) * epilogue_instructions(multiply->problem) <= 6144;
}

bool multiply_may_stage(const Multiply *multiply) {
  const Epilogue *epilogue = &multiply->problem->epilogue;
  bool symmetric = !epilogue->c.data;
  for (int i = 0; i < epilogue->argument_count; i++)
    symmetric &= epilogue->arguments[i].row_stride == 0 && epilogue->arguments[i].column_stride == 0;
  return multiply->arithmetic != ARITHMETIC_SCALAR && !multiply->masked && (!multiply->triangle || symmetric);
}

static Schedule schedule_of(const Multiply *multiply, int64_t band) {
  const UnitGrid grid = multiply_grid(multiply);
  return (Schedule){.batch = multiply->problem->batch,
                    .units = multiply_units(multiply),
                    .rows = grid.rows,
                    .columns = grid.columns,
                    .places = divisor_of(grid.places),
                    .parts = divisor_of(multiply->parts),
                    .band_places = divisor_of(band * grid.columns),
                    .band_rows = divisor_of(band),
                    .last_band_rows = divisor_of((grid.rows - 1) % band + 1),
                    .depth = multiply->a.columns,
                    .part_depth = multiply->part_depth};
}

void multiply_attach(Step *step, MultiplyParameters *parameters, const Plan *plan, const Multiply *multiply,
                     int residents) {
  parameters->prefetches[0] = prefetch_of(plan, step, &multiply->a, &multiply->problem->batch);
  parameters->prefetches[1] = prefetch_of(plan, step, &multiply->b, &multiply->problem->batch);
  parameters->condition = plan->condition;
  parameters->schedule = schedule_of(multiply, multiply_band_rows(plan->hardware, multiply, residents));
  parameters->a = multiply->a, parameters->b = multiply->b;
  parameters->guarded_a = multiply->guarded_a, parameters->guarded_b = multiply->guarded_b;
  parameters->marks = multiply->marks;
  step_define(step, "THREADS", step->threads);
  step_define(step, "TILE_ROWS", multiply->tile->rows);
  step_define(step, "TILE_COLUMNS", multiply->tile->columns);
  step_define(step, "ARITHMETIC", multiply->arithmetic);
  step_define(step, "A_TYPE", multiply->a_type);
  step_define(step, "B_TYPE", multiply->b_type);
  step_define(step, "SUM_TYPE", multiply->sum_type);
  step_define(step, "TRIANGLE", multiply->triangle);
  step_define(step, "MASKED", multiply->masked);

  if (multiply->arithmetic == ARITHMETIC_SPLIT) {
    step_define(step, "A_SOURCE_FORM", view_form(&multiply->guarded_a.source));
    step_define(step, "B_SOURCE_FORM", view_form(&multiply->guarded_b.source));
    step_define(step, "NATIVE_TYPE", plan->hardware->float64_slowdown <= 2 ? TYPE_FLOAT64 : TYPE_FLOAT32);
  }
  const bool in_pairs = multiply->arithmetic != ARITHMETIC_SCALAR && multiply_column_spread(multiply) == 1 &&
                        !multiply->triangle;
  epilogue_attach(step, &parameters->epilogue, multiply->problem, in_pairs);
}
