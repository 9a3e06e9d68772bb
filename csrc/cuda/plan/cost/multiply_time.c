#include "cuda/plan/cost/multiply_time.h"

#include <stdlib.h>

#include "cuda/plan/epilogue_part.h"
#include "cuda/plan/forms.h"
#include "cuda/plan/prefetch.h"

// For which a block waits on the loads of an epilogue. The sweeps have no such inputs, so it is not fitted.
enum { INPUT_WAIT_CYCLES = 2000 };

// The L1 has what shared memory leaves, which is carved out in steps.
static double l1_bytes(const Hardware *hardware, const BlockWork *block) {
  enum { LEAST = 28 << 10, STEP = 32 << 10 };
  return LEAST + MAXIMUM(hardware->multiprocessor_shared_bytes - block->shared_bytes, 0) / STEP * STEP;
}

// Over the H100's. Wider memory comes with more slices: the H200 has a fifth more.
static double l2_width(const Hardware *hardware) {
  return sqrt(MAXIMUM(hardware->memory_bandwidth / 3.352e12, 1));
}

// What a stage of an operand costs, in the bytes that would take as long if its rows were long and aligned.
typedef struct {
  double bytes, taken_in, served;  // As they are, for the multiprocessor, and for the L2.
  double memory_factor;            // On the operand's bytes in memory.
  double merged_share;             // As in Costs.
  double queue_cycles;             // For which the blocks that want the same lines wait for each other.
} StageTraffic;

static StageTraffic stage_traffic(const BlockWork *block, const MatrixView *operand, int lines,
                                  double readers, bool cached) {
  const MatrixView rows = view_by_nearest_axis(operand);
  const int64_t size = TYPE_BYTES(operand->type), pitch = llabs(rows.row_stride);
  const double spacing = (double)MINIMUM(MAXIMUM(llabs(rows.column_stride), size), 32);
  const double bytes =
      spacing * (double)(MINIMUM(lines, operand->rows) * MINIMUM(block->depth, operand->columns));
  // A stage takes a piece of each row. Threads lose a little at the ends of each piece.
  const int along = view_is_row_major(operand) ? block->depth : lines;
  const double ends = along < rows.columns && !block->loads_boxes ? 1 / (spacing * along) : 0;
  StageTraffic traffic = {bytes, bytes, bytes, 1 + costs.piece_bytes * ends, 0, 0};
  const int64_t starts = pitch | (along < rows.columns ? along * size : 0);
  if (starts % 32 == 0) traffic.merged_share = costs.merged_share;
  if (block->looks_ahead) traffic.served *= costs.lookahead_l2;
  if (pitch == 0 || starts % 128 == 0) return traffic;
  if (!block->loads_boxes || cached) {
    const double overhang = 1 + costs.overhang_bytes * ends;
    traffic.taken_in *= block->loads_boxes ? costs.copied_intake : overhang;
    if (!view_rows_are_crowded(operand)) traffic.served *= overhang * block->loop->split_line_factor;
    return traffic;
  }
  const double crowding = MAXIMUM(1, 128.0 / (double)pitch);
  traffic.taken_in *=
      (starts % 32 ? costs.split_sector_intake : 1) * (1 + costs.short_row_factor * (crowding - 1));
  traffic.served *= starts % 32 ? costs.split_sector_l2 : block->loop->split_line_factor;
  traffic.queue_cycles = readers * crowding * costs.reader_cycles;
  return traffic;
}

static double epilogue_cycles(const Multiply *multiply, const BlockWork *block) {
  const Problem *problem = multiply->problem;
  const LoopCosts *loop = block->loop;
  const bool scattered = block->scattered && (block->loads_boxes || !block->staged);
  // A scheduler needs two warps to issue an instruction in every cycle.
  const double program =
      epilogue_instructions(problem) / 128 * MAXIMUM(1, 8.0 / (block->warps * block->residents));
  const double each = loop->result_byte_cycles * TYPE_BYTES(problem->out.type) +
                      scattered * costs.scattered_result_cycles + multiply->source_result_cycles + program +
                      (block->staged && !block->by_copy_engine) * costs.carried_result_cycles;
  // Warps work side by side, so a few rows take nearly as long as many.
  const int64_t rows = MINIMUM(multiply->tile->rows, MAXIMUM(problem->m, 64));
  return (double)(rows * MINIMUM(multiply->tile->columns, ROUND_UP(problem->n, 32))) * each +
         block->turned * costs.turning_cycles * ceil(multiply->tile->columns / 64.0);
}

// The busiest multiprocessor is held up by its units, or by the waits of each block that it runs.
static double multiprocessor_cycles(const Multiply *multiply, const BlockWork *block, double tiles,
                                    double stages, double stage_bytes) {
  const LoopCosts *loop = block->loop;
  const double intake = stage_bytes / loop->bytes_per_cycle, stage = overlapped(block->stage_cycles, intake);
  const double results = epilogue_cycles(multiply, block);
  // Threads begin a tile with an empty pipeline, where the copy engine runs ahead.
  const int unfilled = block->loads_boxes ? 0 : block->stages - 1;
  const double busy = MINIMUM(tiles, block->residents) * unfilled * intake +
                      tiles * overlapped(stages * stage, block->tile_cycles + results);
  // A warp uses one quarter of the multiprocessor.
  const double alone = MAXIMUM(1, 4.0 / block->warps);
  const double lone_stage =
      overlapped(stage * alone + block->stage_latency, loop->load_latency / (block->stages - 1));
  const Problem *problem = multiply->problem;
  const double input_waits = problem->c.data || problem->epilogue.argument_count ? INPUT_WAIT_CYCLES : 0;
  const double lone_tile = input_waits + (stages + costs.filling_share * unfilled) * lone_stage +
                           results * (1 - block->put_off * (tiles - 1) / tiles) *
                               (1 + block->stores_together * costs.together_loss) * alone *
                               loop->lone_result_factor +
                           block->loads_boxes * costs.tile_cycles;
  const double waiting = ceil(tiles / block->residents) * lone_tile;
  return tiles > 1 && block->residents > 1 ? overlapped(busy, waiting) : waiting;
}

// Memory must read a sector to write a part of it, as happens at the ends of the pieces that a warp stores.
static double result_bytes(const Multiply *multiply, const BlockWork *block) {
  if (multiply->problem->out.type == TYPE_FLOAT64 &&
      !block->scattered)  // Its pieces are long, and meet in the L2.
    return epilogue_bytes(multiply->problem) * (double)multiply->parts;
  const MatrixView stored =
                       block->turned ? matrix_transpose(&multiply->problem->out) : multiply->problem->out,
                   *out = &stored;
  const int width = block->turned ? 64 : multiply->tile->warp_columns;
  const int piece = MINIMUM(width * TYPE_BYTES(out->type), block->staged ? SWIZZLE_BYTES : 32);
  return epilogue_bytes(multiply->problem) * (double)multiply->parts *
         ((out->row_stride | width * TYPE_BYTES(out->type)) % 32 ? 1 + costs.split_result_bytes / piece : 1);
}

// What a kernel waits for once.
static double start_seconds(const Multiply *multiply, const BlockWork *block, double waves) {
  const Tile *tile = multiply->tile;
  const Batch *batch = &multiply->problem->batch;
  // Code that runs once comes from memory as it goes, and a thread's results are most of it.
  const double code = costs.code_seconds * tile->warp_rows * tile->warp_columns / 32;
  // Blocks that find no room beside the previous kernel's start late.
  const double late = MINIMUM(MAXIMUM(2 * waves - 1, 0) * 4, 1) * block->loads_boxes * costs.late_seconds;
  return code + late + __builtin_ctz(tile->cluster) * costs.cluster_seconds +
         unprefetched_seconds(MAXIMUM(view_bytes(&multiply->a, batch), view_bytes(&multiply->b, batch)));
}

// A cluster spares the L2, but each of its blocks still takes in every byte.
static double shared_serving(const StageTraffic *traffic, int sharers) {
  return traffic->served * (1 + (sharers - 1) * traffic->merged_share) / sharers;
}

double multiply_seconds(const Plan *plan, const Multiply *multiply, const BlockWork *block) {
  if (plan->steps) return 0;
  const Hardware *hardware = plan->hardware;
  const Tile *tile = multiply->tile;
  const LoopCosts *loop = block->loop;
  const Batch read = multiply_read_batch(multiply->problem), *batch = &read;
  const int clusters = tile_clusters(hardware, tile);
  const double share = (double)multiply_units(multiply) / clusters, tiles = ceil(share);
  const double stages = ceil((double)MINIMUM(multiply->part_depth, multiply->b.columns) / block->depth);
  const int64_t band = multiply_band_rows(hardware, multiply, block->residents),
                across = MINIMUM(multiply_grid(multiply).columns, DIVIDE_UP(clusters, band));
  const StageTraffic a = stage_traffic(block, &multiply->a, tile->rows, (double)across, block->a_cached);
  const StageTraffic b =
      stage_traffic(block, &multiply->b, tile->columns, (double)MINIMUM(band, clusters), block->b_cached);
  const double operand_bytes =
      view_bytes(&multiply->a, batch) * a.memory_factor +
      (problem_is_gram(multiply->problem) ? 0 : view_bytes(&multiply->b, batch) * b.memory_factor);

  // In a small L1, loads push out what others have yet to use.
  const double l1 = l1_bytes(hardware, block), evicted = costs.l1_wanted_bytes / l1;
  double cycles = multiprocessor_cycles(
      multiply, block, tiles, stages,
      a.taken_in * (1 + block->a_cached * evicted) + b.taken_in * (1 + block->b_cached * evicted));
  const double busy_share = (double)clusters * tile->cluster / hardware->multiprocessors;
  const double l2_cycles = overlapped(
      busy_share * share * stages *
          (shared_serving(&a, tile_blocks_across(tile)) + shared_serving(&b, tile_blocks_down(tile))) /
          (loop->l2_bytes_per_cycle * l2_width(hardware)),
      tiles * stages * (a.queue_cycles + b.queue_cycles));
  if (tiles > block->residents) cycles += costs.l2_power_share * l2_cycles;

  // Memory is only as fast as the bytes in flight allow.
  double in_flight =
      MINIMUM(tiles, block->residents) * MINIMUM(block->stages - 1, stages) * MAXIMUM(a.bytes, b.bytes);
  if (a.bytes > b.bytes ? block->a_cached : block->b_cached)
    in_flight = MINIMUM(in_flight, costs.l1_flight_share * l1);
  const double own_bytes = operand_bytes / hardware->multiprocessors * tiles / share;
  cycles = overlapped(cycles, own_bytes / in_flight * loop->flight_latency);
  if (block->residents > 1 && share <= 1)
    cycles *= 1 + share * (plan->step_count ? costs.later_crowding_loss : loop->crowding_loss);

  const double waves = share / block->residents, tail = waves > 1 ? 1 - waves / ceil(waves) : 0;
  const double results = result_bytes(multiply, block);
  return start_seconds(multiply, block, waves) +
         loop->serial_share * memory_seconds(hardware, results) / block->residents +
         overlapped(cycles_to_seconds(hardware, overlapped(cycles, l2_cycles)),
                    memory_seconds(hardware, operand_bytes + results) * (1 + costs.tail_loss * tail));
}
