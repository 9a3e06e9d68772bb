#include "cuda/plan/multiply.h"

#include <stdlib.h>

#include "cuda/knob.h"
#include "cuda/plan/epilogue_part.h"
#include "cuda/plan/forms.h"

// The result in units, or for a triangle in the squares that hold `per_square` units each.
typedef struct {
  int64_t rows, columns, places;
  int side;  // The rows of the result in one of those rows.
} UnitGrid;

static UnitGrid unit_grid(const Multiply *multiply) {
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
  return unit_grid(multiply).places * multiply->parts * batch_count(&multiply->problem->batch);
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

// The bytes that a stage of an operand pulls from the L2.
static double stage_traffic(const MatrixView *operand, int lines, int depth) {
  const MatrixView rows = view_by_nearest_axis(operand);
  const int64_t bytes = TYPE_BYTES(operand->type),
                spacing = MINIMUM(MAXIMUM(llabs(rows.column_stride), bytes), 32);
  const bool straddles = rows.row_stride > 128 && rows.row_stride % 128 != 0;
  return (double)(MINIMUM(lines, operand->rows) * MINIMUM(depth, operand->columns) * spacing) *
         (straddles ? costs.unaligned_row_factor : 1);
}

static double epilogue_cycles(const Multiply *multiply, const BlockWork *block) {
  const Problem *problem = multiply->problem;
  const LoopCosts *loop = block->loop;
  const double each = loop->result_cycles + loop->result_byte_cycles * TYPE_BYTES(problem->out.type) +
                      (block->scattered ? loop->scattered_result_cycles : 0) +
                      epilogue_instructions(problem) / 128;
  const double guard = multiply->arithmetic == ARITHMETIC_SPLIT ? costs.guard_result_cycles : 0;
  // Warps work side by side, so a few rows take nearly as long as many.
  const int64_t rows = MINIMUM(multiply->tile->rows, MAXIMUM(problem->m, 64));
  return (double)(rows * MINIMUM(multiply->tile->columns, ROUND_UP(problem->n, 32))) * (each + guard);
}

double multiply_seconds(const Hardware *hardware, const Multiply *multiply, const BlockWork *block) {
  const Tile *tile = multiply->tile;
  const LoopCosts *loop = block->loop;
  const Batch *batch = &multiply->problem->batch;
  const int clusters = hardware->multiprocessors / tile->cluster;
  const double share = (double)multiply_units(multiply) / clusters, tiles = ceil(share);
  const double stages = ceil((double)MINIMUM(multiply->part_depth, multiply->a.columns) / block->depth);
  const double a_bytes = stage_traffic(&multiply->a, tile->rows, block->depth);
  const double b_bytes = stage_traffic(&multiply->b, tile->columns, block->depth);

  // The busiest multiprocessor is held up by its units, or by the waits of each block that it runs.
  const double stage = overlapped(block->stage_cycles, (a_bytes + b_bytes) / loop->bytes_per_cycle);
  const double ending = block->tile_cycles + epilogue_cycles(multiply, block);
  const double busy = tiles * MAXIMUM(stages * stage, ending);
  const double lone_stage = overlapped(stage + loop->stage_cycles, loop->load_latency / (block->stages - 1));
  const double waiting = ceil(tiles / block->residents) * (stages * lone_stage + ending + loop->tile_cycles);
  double cycles = tiles > 1 && block->residents > 1 ? overlapped(busy, waiting) : waiting;
  if (tiles > 1) cycles *= 1 - costs.idle_power_share * (1 - share / tiles);

  const double l2_cycles = share * stages * (a_bytes + b_bytes / tile->cluster) / costs.l2_bytes_per_cycle;
  const double bytes = view_bytes(&multiply->a, batch) +
                       (multiply->a.data == multiply->b.data ? 0 : view_bytes(&multiply->b, batch)) +
                       epilogue_bytes(multiply->problem) * (double)multiply->parts;
  return loop->start_seconds + (tile->cluster - 1) * costs.cluster_seconds +
         overlapped(cycles_to_seconds(hardware, overlapped(cycles, l2_cycles)),
                    memory_seconds(hardware, bytes));
}

static Schedule schedule_of(const Multiply *multiply) {
  const UnitGrid grid = unit_grid(multiply);
  // Tiles that run together cover about a square of the result, which asks the least of memory.
  const int64_t band = MINIMUM(MAXIMUM(KNOB("BAND", 2048) / grid.side, 1), grid.rows);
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

void multiply_attach(Step *step, MultiplyParameters *parameters, const Plan *plan, const Multiply *multiply) {
  parameters->condition = plan->condition;
  parameters->schedule = schedule_of(multiply);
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
  step_define(step, "VARIANT", KNOB("VARIANT", 0));
  if (multiply->arithmetic == ARITHMETIC_SPLIT) {
    step_define(step, "A_SOURCE_FORM", view_form(&multiply->guarded_a.source));
    step_define(step, "B_SOURCE_FORM", view_form(&multiply->guarded_b.source));
    step_define(step, "GUARDED", guards_are_on());
  }
  epilogue_attach(step, &parameters->epilogue, multiply->problem, view_form(&multiply->problem->out));
}
