#include "cuda/plan/multiply.h"

#include <stdlib.h>

#include "cuda/plan/epilogue_part.h"
#include "cuda/plan/forms.h"
#include "cuda/plan/prefetch.h"

// For which a block waits on the loads of an epilogue. The sweeps have no such inputs, so it is not fitted.
enum { INPUT_WAIT_CYCLES = 2000 };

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

// Tiles that run together cover about a square of the result, which asks the least of memory.
static int64_t band_rows(const Hardware *hardware, const Multiply *multiply, int residents) {
  const UnitGrid grid = unit_grid(multiply);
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

// What a stage of an operand costs, in the bytes that would take as long if its rows were aligned.
typedef struct {
  double bytes, taken_in, served;  // As they are, for the multiprocessor, and for the L2.
  double queue_cycles;             // For which the blocks that want the same lines wait for each other.
} Traffic;

static Traffic stage_traffic(const LoopCosts *loop, const MatrixView *operand, int lines, int depth,
                             double readers, bool copied) {
  const MatrixView rows = view_by_nearest_axis(operand);
  const int64_t size = TYPE_BYTES(operand->type), pitch = llabs(rows.row_stride);
  const double spacing = (double)MINIMUM(MAXIMUM(llabs(rows.column_stride), size), 32);
  const double bytes = spacing * (double)(MINIMUM(lines, operand->rows) * MINIMUM(depth, operand->columns));
  if (pitch % 128 == 0) return (Traffic){bytes, bytes, bytes, 0};
  const RowCosts *row = copied ? &costs.copied_rows : pitch % 32 ? &loop->split_sectors : &loop->split_lines;
  const double crowding = MAXIMUM(1, 128.0 / (double)pitch);
  return (Traffic){bytes, bytes * row->intake_factor * (1 + row->short_factor * (crowding - 1)),
                   bytes * row->l2_factor, readers * crowding * row->reader_cycles};
}

static double epilogue_cycles(const Multiply *multiply, const BlockWork *block) {
  const Problem *problem = multiply->problem;
  const LoopCosts *loop = block->loop;
  const double scattering = !block->scattered ? 0
                            : block->staged   ? loop->scattered_result_cycles
                                              : costs.unstaged_result_cycles;
  const double guard = multiply->arithmetic == ARITHMETIC_SPLIT ? costs.guard_result_cycles : 0;
  // A scheduler needs two warps to issue an instruction in every cycle.
  const double program =
      epilogue_instructions(problem) / 128 * MAXIMUM(1, 8.0 / (block->warps * block->residents));
  const double each = loop->result_cycles + loop->result_byte_cycles * TYPE_BYTES(problem->out.type) +
                      scattering + guard + program +
                      (block->staged && !block->by_copy_engine) * loop->carried_result_cycles;
  // Warps work side by side, so a few rows take nearly as long as many.
  const int64_t rows = MINIMUM(multiply->tile->rows, MAXIMUM(problem->m, 64));
  return (double)(rows * MINIMUM(multiply->tile->columns, ROUND_UP(problem->n, 32))) * each;
}

// The busiest multiprocessor is held up by its units, or by the waits of each block that it runs.
static double multiprocessor_cycles(const Multiply *multiply, const BlockWork *block, double tiles,
                                    double stages, double stage_bytes) {
  const LoopCosts *loop = block->loop;
  const double stage = overlapped(block->stage_cycles, stage_bytes / loop->bytes_per_cycle);
  const double results = epilogue_cycles(multiply, block);
  const double busy = tiles * overlapped(stages * stage, block->tile_cycles + results);
  // A warp uses one quarter of the multiprocessor, and alone it cannot keep even that busy.
  const double alone = MAXIMUM(1, 4.0 / block->warps) * (block->warps <= 4 ? loop->lone_warp_factor : 1);
  const double lone_stage = overlapped(stage * alone + loop->stage_cycles + block->stage_latency +
                                           (multiply->tile->cluster - 1) * costs.cluster_stage_cycles,
                                       loop->load_latency / (block->stages - 1));
  const Epilogue *epilogue = &multiply->problem->epilogue;
  const double input_waits = epilogue->c.data || epilogue->argument_count ? INPUT_WAIT_CYCLES : 0;
  const double lone_tile =
      input_waits + stages * lone_stage + results * alone * loop->lone_result_factor + loop->tile_cycles;
  const double waiting = (block->residents > 1 ? MAXIMUM(tiles / block->residents, 1) : tiles) * lone_tile;
  return tiles > 1 && block->residents > 1 ? overlapped(busy, waiting) : waiting;
}

// The L1 has what shared memory leaves, which is carved out in steps.
static double l1_bytes(const Hardware *hardware, const BlockWork *block) {
  enum { LEAST = 28 << 10, STEP = 32 << 10 };
  const int spare = hardware->multiprocessor_shared_bytes -
                    block->residents * (block->shared_bytes + RESERVED_SHARED_BYTES);
  return LEAST + MAXIMUM(spare, 0) / STEP * STEP;
}

double multiply_seconds(const Hardware *hardware, const Multiply *multiply, const BlockWork *block) {
  const Tile *tile = multiply->tile;
  const LoopCosts *loop = block->loop;
  const Batch *batch = &multiply->problem->batch;
  const int clusters = hardware->multiprocessors / tile->cluster;
  const double share = (double)multiply_units(multiply) / clusters, tiles = ceil(share);
  const double stages = ceil((double)MINIMUM(multiply->part_depth, multiply->a.columns) / block->depth);
  const UnitGrid grid = unit_grid(multiply);
  const int64_t band = band_rows(hardware, multiply, block->residents),
                across = MINIMUM(grid.columns, DIVIDE_UP(clusters, band));
  const Traffic a = stage_traffic(loop, &multiply->a, tile->rows, block->depth, (double)across,
                                  multiply->copies == COPIES_A);
  const Traffic b = stage_traffic(loop, &multiply->b, tile->columns + block->extra_columns, block->depth,
                                  (double)MINIMUM(band, clusters), multiply->copies == COPIES_B);
  double cycles =
      multiprocessor_cycles(multiply, block, tiles, stages,
                            a.taken_in + b.taken_in * (tile->cluster > 1 ? costs.shared_intake_factor : 1));
  if (tiles > 1) cycles *= 1 - costs.idle_power_share * (1 - share / tiles);

  const double l2_cycles =
      overlapped(share * stages * (a.served + b.served / tile->cluster) / loop->l2_bytes_per_cycle,
                 tiles * stages * (a.queue_cycles + b.queue_cycles));
  if (tiles > block->residents) cycles += costs.l2_power_share * l2_cycles;
  const double operand_bytes = view_bytes(&multiply->a, batch) +
                               (problem_is_gram(multiply->problem) ? 0 : view_bytes(&multiply->b, batch));
  const double result_bytes = epilogue_bytes(multiply->problem) * (double)multiply->parts *
                              (block->scattered ? costs.scattered_byte_factor : costs.result_byte_factor);
  // Code that runs once comes from memory as it goes, and a thread's results are most of it.
  const double code_seconds = loop->code_seconds * tile->warp_rows * tile->warp_columns / 32;
  const double serial_seconds =
      loop->serial_share * memory_seconds(hardware, result_bytes) / block->residents;
  // Memory is only as fast as the bytes in flight allow.
  double in_flight =
      MINIMUM(share, block->residents) * MINIMUM(block->stages - 1, stages) * MAXIMUM(a.bytes, b.bytes);
  if (a.bytes > b.bytes ? block->a_cached : block->b_cached)
    in_flight = MINIMUM(in_flight, costs.l1_flight_share * l1_bytes(hardware, block));
  cycles = overlapped(cycles, operand_bytes / hardware->multiprocessors / in_flight * loop->flight_latency);
  const double waves = share / block->residents, tail = waves > 1 ? 1 - waves / ceil(waves) : 0;
  // Blocks that find no room beside the previous kernel's start late.
  const double late = MINIMUM(MAXIMUM(2 * waves - 1, 0) * 4, 1) * loop->late_seconds;
  if (block->residents > 1 && share <= 1) cycles *= 1 + loop->crowding_loss * share;
  return loop->start_seconds + late + code_seconds + serial_seconds +
         (tile->cluster - 1) * costs.cluster_seconds +
         overlapped(cycles_to_seconds(hardware, overlapped(cycles, l2_cycles)),
                    memory_seconds(hardware, operand_bytes + result_bytes) * (1 + costs.tail_loss * tail));
}

static Schedule schedule_of(const Multiply *multiply, int64_t band) {
  const UnitGrid grid = unit_grid(multiply);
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
  parameters->schedule = schedule_of(multiply, band_rows(plan->hardware, multiply, residents));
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
    step_define_guarded(step);
  }
  const bool in_pairs = multiply->arithmetic != ARITHMETIC_SCALAR && multiply_column_spread(multiply) == 1 &&
                        !multiply->triangle;
  epilogue_attach(step, &parameters->epilogue, multiply->problem, in_pairs);
}
