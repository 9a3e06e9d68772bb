// The Hopper kernel. Blocks stay for many tiles: a producer feeds a ring of stages, while one or two
// warpgroups multiply them with wgmma, 64 rows each, and hand the sums to the sink.
//
// The blocks of a cluster take tiles one above the other, and each loads its share of b for all of them.
//
// Macros: TILE_ROWS, TILE_COLUMNS, CLUSTER, THREADS, RESIDENTS; SHIFTS_REGISTERS, from a whole warpgroup of
// producers to the consumers; the headers of the parts, and their macros.
#define WARP_ROWS 16
#define WARP_COLUMNS TILE_COLUMNS
// clang-format off: each may use those before it.
#include SCHEDULE
#include SOURCE
#include SINK
#include MULTIPLY_ADD
// clang-format on
#include "kernels/loops/producer.h"
#include "kernels/step.h"

// The main loop. Each stage is started before the one before it is waited for, so the tensor cores never
// idle.
INLINE void multiply_tile(MultiplyAddState *state, Ring *ring, const HopperParameters *parameters,
                          const Work *work, int warp, SinkState *sink) {
  const int stages = DIVIDE_UP((int)(work->depth_end - work->depth_begin), TILE_DEPTH),
            a_offset = warp / 4 * 64 * A_LINE_BYTES;
  source_open(state, &parameters->multiply, work, work->row + warp * WARP_ROWS, work->column);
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
      sink_overlap(sink, &parameters->multiply, in_run, length);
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

// A warpgroup whose rows are past the end of their group leaves the tensor cores to the others.
INLINE void pass_tile(Ring *ring, const Work *work) {
  ROLLED
  for (int depth = (int)work->depth_begin; depth < (int)work->depth_end; depth += TILE_DEPTH) {
    ring_wait_full(ring);
    multiply_add_pass();
    ring_release(ring, ring->stage);
    ring_increment_stage(ring);
  }
}

INLINE void consume(const HopperParameters *parameters, Ring ring, int warp) {
  const MultiplyParameters *multiply = &parameters->multiply;
  SinkState sink =
      sink_open(shared_memory() + warp * SINK_WARP_BYTES, &parameters->maps[MAP_OUT], parameters->streamed);
  multiply_add_open();
  for (int64_t unit = block_index() / CLUSTER; unit < schedule_units(&multiply->schedule);
       unit += block_count() / CLUSTER) {
    const Work work = block_work(&multiply->schedule, unit);
    const int64_t row = work.row + warp * WARP_ROWS;
    if (CUT == CUT_ROWS && warp_read(work.row + warp / 4 * 64 >= work.group_end, 0)) {
      pass_tile(&ring, &work);
      continue;
    }
    const bool learnt = source_begin(multiply, &work, row, work.column);
    MultiplyAddState state;
    multiply_tile(&state, &ring, parameters, &work, warp, &sink);
    if (CUT == CUT_ROWS && row >= work.group_end) continue;
    if (source_end(multiply, &work, &state.sums, row, work.column, learnt))
      sink_take(&sink, multiply, &work, &state.sums, row, work.column);
    else
      sink_miss(multiply, &work, row, work.column);
  }
  multiply_add_close();
  sink_close(&sink, multiply);
}

KERNEL(THREADS, RESIDENTS) cgemm_hopper(PARAMETERS HopperParameters parameters) {
  step_prefetch(parameters.multiply.prefetches, 2);
  const int warp = (int)warp_read(thread_index() / 32, 0);  // Shows the compiler that it is uniform.
  const bool producer = thread_index() == 32 * CONSUMER_WARPS;
  const Ring ring = ring_open(shared_memory() + CONSUMER_WARPS * SINK_WARP_BYTES, parameters.stages);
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
