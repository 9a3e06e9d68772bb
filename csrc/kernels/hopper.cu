// The Hopper kernel. Blocks stay for many tiles: a producer feeds a ring of stages, while one or two
// warpgroups multiply them with wgmma, 64 rows each, and store the results.
//
// The blocks of a cluster take tiles one above the other, and each loads its share of b for all of them.
//
// Macros: TILE_ROWS, TILE_COLUMNS, CLUSTER, THREADS, RESIDENTS; SHIFTS_REGISTERS, from a whole warpgroup of
// producers to the consumers; and those of the parts.
#define WARP_ROWS 16
#define WARP_COLUMNS TILE_COLUMNS
#include "kernels/backlog.h"
#include "kernels/producer.h"
#include "kernels/step.h"
#if ARITHMETIC == ARITHMETIC_FLOAT8
#include "kernels/multiply_add/float8.h"
#else
#include "kernels/multiply_add/warpgroup.h"
#endif
#if ARITHMETIC == ARITHMETIC_SPLIT
#include "kernels/guard.h"
#endif

// The main loop. Each stage is started before the one before it is waited for, so the tensor cores never
// idle.
INLINE void multiply_tile(MultiplyAdd *state, Ring *ring, const HopperParameters *parameters,
                          const Work *work, int warp, Backlog *backlog, Staging *staging) {
  const int stages = DIVIDE_UP((int)(work->depth_end - work->depth_begin), TILE_DEPTH),
            a_offset = warp / 4 * 64 * SWIZZLE_BYTES;
  multiply_add_begin(state);
  int done = 0;
  do {
    const int length = SUMS_IN_RUNS ? MINIMUM(parameters->run_stages, stages - done) : stages;
    int in_run = 0, previous = 0;
    ROLLED
    do {
      ring_wait_full(ring);
      if (COPIERS) shared_writes_publish();
      multiply_add_start(state, ring_tile(ring) + a_offset, ring_tile(ring) + A_STAGE_BYTES, in_run,
                         done + in_run);
      if (done + in_run == 0)  // Now that the tensor cores are busy.
        epilogue_prefetch(&parameters->multiply.epilogue, work, work->row + warp * WARP_ROWS, work->column,
                          WARP_ROWS, WARP_COLUMNS / COLUMN_SPREAD);
      WARPGROUP_WAIT(1);
      if (in_run > 0) ring_release(ring, previous);
      // Stage by stage, the backlog shrinks to nothing.
      backlog_send(backlog, staging, &parameters->multiply.epilogue,
                   in_run < MINIMUM(BACKLOG_BOXES, length - 1) ? BACKLOG_BOXES - 1 - in_run : 0);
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
  Staging staging = {shared_memory() + warp * WARP_STAGING_BYTES, &parameters->maps[MAP_OUT],
                     parameters->streamed, 0};
  Backlog backlog = {0};
  multiply_add_open();
  for (int64_t unit = block_index() / CLUSTER; unit < multiply->schedule.units;
       unit += block_count() / CLUSTER) {
    const Work work = block_work(&multiply->schedule, unit);
    const int64_t row = work.row + warp * WARP_ROWS;

#if ARITHMETIC == ARITHMETIC_SPLIT
    const bool doubtful = guard_is_needed(multiply, &work, row, work.column);
#endif
    MultiplyAdd state;
    multiply_tile(&state, &ring, parameters, &work, warp, &backlog, &staging);
#if ARITHMETIC == ARITHMETIC_SPLIT
    if (!guard_settle(multiply, &work, &state.sums, row, work.column, doubtful)) continue;
#endif
    staged_store(&staging, multiply, &work, &state.sums, row, work.column, EARLY_BOXES);
    backlog_fill(&backlog, &staging, &multiply->epilogue, &work, &state.sums, row, work.column);
  }
  multiply_add_close();
  backlog_send(&backlog, &staging, &multiply->epilogue, 0);
  staging_drain();
}

KERNEL(THREADS, RESIDENTS) cgemm_hopper(PARAMETERS HopperParameters parameters) {
  step_prefetch(parameters.multiply.prefetches, 2);
  const int warp = (int)warp_read(thread_index() / 32, 0);  // Shows the compiler that it is uniform.
  const bool producer = thread_index() == 32 * CONSUMER_WARPS;
  const Ring ring = ring_open(shared_memory() + CONSUMER_WARPS * WARP_STAGING_BYTES, parameters.stages);
  if (producer) {
    if (!A_COPIED) tensor_map_prefetch(&parameters.maps[MAP_A]);
    if (!B_COPIED) tensor_map_prefetch(&parameters.maps[MAP_B]);
    if (STORE_BY_TMA) tensor_map_prefetch(&parameters.maps[MAP_OUT]);
  }
  ring_initialize(&ring, 1 + COPIERS);
  // A producer that is sure to run waits for the previous kernel later, with its first tile found.
  if ((parameters.multiply.condition.flag || warp < CONSUMER_WARPS) &&
      !step_begin(&parameters.multiply.condition))
    return;

  if (warp >= CONSUMER_WARPS) {
    if (SHIFTS_REGISTERS) WARPGROUP_RELEASE_REGISTERS(40);
    produce(&parameters, ring, thread_index() - 32 * CONSUMER_WARPS);
  } else {
    if (SHIFTS_REGISTERS) WARPGROUP_CLAIM_REGISTERS(232);
    consume(&parameters, ring, warp);
  }
}
