// The Hopper kernel. Blocks stay for many tiles: one thread feeds a ring of stages through TMA, while one or
// two warpgroups multiply them with wgmma, 64 rows each, and store the results.
//
// The blocks of a cluster take tiles one above the other, and each loads its share of b for all of them.
//
// Macros: TILE_ROWS, TILE_COLUMNS, CLUSTER, THREADS, RESIDENTS, MAP_RANK, and those of the parts.
#define WARP_ROWS 16
#define WARP_COLUMNS TILE_COLUMNS
#include "kernels/multiply_add/warpgroup.h"
#include "kernels/stage_ring.h"
#include "kernels/staged_store.h"
#if ARITHMETIC == ARITHMETIC_SPLIT
#include "kernels/guard.h"
#endif

enum {
  STAGE_DEPTH = SWIZZLE_BYTES / TYPE_BYTES(A_TYPE),

  // With a whole warpgroup for the producer, the consumers can have its registers.
  SHIFTS_REGISTERS = THREADS == 384,
};

INLINE Work block_work(const Schedule *schedule, int64_t unit) {
  Work work = schedule_unit(schedule, unit, CLUSTER * TILE_ROWS, TILE_COLUMNS / COLUMN_SPREAD, TRIANGLE);
  work.row += block_index() % CLUSTER * TILE_ROWS;
  return work;
}

// The tile iterator: loads this block's share of one stage of an operand, for `blocks` blocks.
INLINE void load_tile(char *tile, const TensorMap *map, const MatrixView *view, const Work *work,
                      Barrier *full, int line, int depth, int lines, bool depth_major, int blocks) {
  const int share = block_index() % blocks;
  int at[5];
  UNROLL (axis, BATCH_RANK) at[2 + axis] = view->batch_strides[axis] ? (int)work->batch.along[axis] : 0;
  if (depth_major) {
    at[0] = depth, at[1] = line + share * (lines / blocks);
    tensor_load(tile + share * (lines / blocks) * SWIZZLE_BYTES, map, at, MAP_RANK, full, blocks);
    return;
  }
  UNROLL (box, DIVIDE_UP(lines, 64)) {
    at[0] = line + 64 * box, at[1] = depth;
    if (box % blocks == share) tensor_load(tile + box * 64 * SWIZZLE_BYTES, map, at, MAP_RANK, full, blocks);
  }
}

INLINE void produce(const HopperParameters *parameters, Ring ring) {
  const MultiplyParameters *multiply = &parameters->multiply;
  for (int64_t unit = block_index() / CLUSTER; unit < multiply->schedule.units;
       unit += block_count() / CLUSTER) {
    const Work work = block_work(&multiply->schedule, unit);
    ROLLED
    for (int depth = (int)work.depth_begin; depth < (int)work.depth_end; depth += STAGE_DEPTH) {
      Barrier *full = ring_claim(&ring, parameters->stage_bytes);
      load_tile(ring_tile(&ring), &parameters->a, &multiply->a, &work, full, (int)work.row, depth, TILE_ROWS,
                A_DEPTH_MAJOR, 1);
      load_tile(ring_tile(&ring) + A_STAGE_BYTES, &parameters->b, &multiply->b, &work, full,
                (int)work.column * COLUMN_SPREAD, depth, TILE_COLUMNS, B_DEPTH_MAJOR, CLUSTER);
      ring_increment_stage(&ring);
    }
  }
  if (CLUSTER > 1) ring_drain(&ring);
}

// The main loop. Each stage is started before the one before it is waited for, so the tensor cores never
// idle.
INLINE void multiply_tile(MultiplyAdd *state, Ring *ring, const HopperParameters *parameters,
                          const Work *work, int warp) {
  const int stages = DIVIDE_UP((int)(work->depth_end - work->depth_begin), STAGE_DEPTH),
            a_offset = warp / 4 * 64 * SWIZZLE_BYTES;
  multiply_add_begin(state);
  int done = 0;
  do {
    const int length = SUMS_IN_RUNS ? MINIMUM(parameters->run_stages, stages - done) : stages;
    int in_run = 0, previous = 0;
    ROLLED
    do {
      ring_wait_full(ring);
      multiply_add_start(state, ring_tile(ring) + a_offset, ring_tile(ring) + A_STAGE_BYTES, in_run,
                         done + in_run);
      if (done + in_run == 0)  // Now that the tensor cores are busy.
        epilogue_prefetch(&parameters->multiply.epilogue, work, work->row + warp * WARP_ROWS, work->column,
                          WARP_ROWS, WARP_COLUMNS / COLUMN_SPREAD);
      WARPGROUP_WAIT(1);
      if (in_run > 0) ring_release(ring, previous);
      previous = ring->stage;
      ring_increment_stage(ring);
    } while (++in_run < length);
    WARPGROUP_WAIT(0);
    ring_release(ring, previous);
    multiply_add_end_run(state);
    done += length;
  } while (done < stages);
  multiply_add_end(state);
}

INLINE void consume(const HopperParameters *parameters, Ring ring, int warp) {
  const MultiplyParameters *multiply = &parameters->multiply;
  Staging staging = {shared_memory() + warp * WARP_STAGING_BYTES, &parameters->out, parameters->streamed, 0};
  for (int64_t unit = block_index() / CLUSTER; unit < multiply->schedule.units;
       unit += block_count() / CLUSTER) {
    const Work work = block_work(&multiply->schedule, unit);
    const int64_t row = work.row + warp * WARP_ROWS;

#if ARITHMETIC == ARITHMETIC_SPLIT
    const bool doubtful = guard_is_needed(multiply, &work, row, work.column);
#endif
    MultiplyAdd state;
    multiply_tile(&state, &ring, parameters, &work, warp);
#if ARITHMETIC == ARITHMETIC_SPLIT
    if (!guard_settle(multiply, &work, &state.sums, row, work.column, doubtful)) continue;
#endif
    staged_store(&staging, multiply, &work, &state.sums, row, work.column);
  }
  staging_drain();
}

KERNEL(THREADS, RESIDENTS) cgemm_hopper(PARAMETERS HopperParameters parameters) {
  const int warp = (int)warp_read(thread_index() / 32, 0);  // Shows the compiler that it is uniform.
  const bool producer = thread_index() == 32 * CONSUMER_WARPS;
  const Ring ring = ring_open(shared_memory() + CONSUMER_WARPS * WARP_STAGING_BYTES, parameters.stages);
  if (producer) {
    tensor_map_prefetch(&parameters.a), tensor_map_prefetch(&parameters.b);
    if (STORE_BY_TMA) tensor_map_prefetch(&parameters.out);
  }
  ring_initialize(&ring);
  if (!step_begin(&parameters.multiply.condition)) return;

  if (warp >= CONSUMER_WARPS) {
    if (SHIFTS_REGISTERS) WARPGROUP_RELEASE_REGISTERS(40);
    if (producer) produce(&parameters, ring);
  } else {
    if (SHIFTS_REGISTERS) WARPGROUP_CLAIM_REGISTERS(232);
    consume(&parameters, ring, warp);
  }
}
