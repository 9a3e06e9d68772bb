// The Hopper kernel. Blocks stay for many tiles: a producer feeds a ring of stages, while up to three
// warpgroups multiply them with wgmma, 64 rows each, and hand the sums to the sink. In the tallest tile each
// warp has two such SHARES, half a tile apart.
//
// Two blocks of a cluster take tiles one above the other, and each loads half of b for both. Or they stand
// ABREAST, and share a. Four do either, or both.
//
// Where tiles are brief, a block SWEEPS several along its rows for each unit of work that it finds. Its two
// warpgroups then start in turn, so that one's sink hides behind the other's multiplies.
//
// Macros: TILE_ROWS, TILE_COLUMNS, CLUSTER, RELAYS, THREADS, RESIDENTS; SHIFTS_REGISTERS, from a whole
// warpgroup of producers to the consumers, who then have CONSUMER_REGISTERS and leave PRODUCER_REGISTERS; the
// headers of the parts, and their macros.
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

#ifndef SUMS_EACH_STAGE  // Whether the multiply-add must finish a stage before it starts the next.
#define SUMS_EACH_STAGE 0
#endif
#ifndef HAS_SECTIONS  // Whether it starts a part of a stage, and goes on once the stage before is released.
#define HAS_SECTIONS 0
#define multiply_add_go_on(state, a_tile, b_tile) (void)0
#endif

static_assert(!(SWEEPS && SUMS_EACH_STAGE), "a turn ends while stages are in flight");

enum { SHARE_STEP = TILE_ROWS / SHARES, LEADING_STAGES = 2, BRIEF = SWEEPS && SUMS_IN_RUNS };

INLINE void prefetch_inputs(const HopperParameters *parameters, const Work *work, int warp) {
  UNROLL (share, SHARES)
    epilogue_prefetch(&parameters->multiply.epilogue, work, work->row + share * SHARE_STEP + warp * WARP_ROWS,
                      work->column, WARP_ROWS, WARP_COLUMNS / COLUMN_SPREAD);
}

// The main loop. Each stage is started before the one before it is waited for, so the tensor cores never
// idle.
INLINE void multiply_tile(MultiplyAddState state[SHARES], Ring *ring, const HopperParameters *parameters,
                          const Work *work, int warp, SinkState *sink) {
  const int stages = DIVIDE_UP((int)(work->depth_end - work->depth_begin), TILE_DEPTH),
            a_offset = warp / 4 * 64 * A_LINE_BYTES;
  source_open(state, &parameters->multiply, work, work->row + warp * WARP_ROWS, work->column);
  UNROLL (share, SHARES) multiply_add_begin(state + share);
  const int lead = SWEEPS ? MINIMUM(LEADING_STAGES, stages) : 1;
  if (SWEEPS) turn_await(warp / 4);
  // In a relay, the warpgroups take a tile's last stages one after the other, so that each one's sink but the
  // last runs beside multiplies. The ring keeps the first from coming round twice.
  const int relay =
      RELAYS ? parameters->relay_stages : schedule_relay(&parameters->multiply.schedule, ring, stages);
  const bool relays = relay > 0 && (SHARES_DEPTH || stages > ring->stages);
  const int pause = relays && warp >= 4 ? stages - relay : -1;
  int done = 0;
  do {
    const int length = SUMS_IN_RUNS ? MINIMUM(parameters->run_stages, stages - done) : stages;
    int in_run = 0, previous = 0;
    ROLLED
    do {
      source_step(state, 0);
      if ((RELAYS || SHARES_DEPTH) && in_run == pause) turn_await(warp / 4);
      ring_wait_full(ring);
      if (COPIERS) shared_writes_publish();
#if NOTE_BYTES
      source_read_notes(&state->scales, ring_notes(ring));
#endif
      if (SUMS_EACH_STAGE) {  // As late as can be, with the next one at hand.
        WARPGROUP_WAIT(0);
        if (in_run > 0) ring_release(ring, previous);
        multiply_add_end_run(state);
      }
      UNROLL (share, SHARES)
        multiply_add_start(state + share, ring_tile(ring) + a_offset + share * SHARE_STEP * A_LINE_BYTES,
                           ring_tile(ring) + A_STAGE_BYTES, in_run, done + in_run);
      // Now that the tensor cores are busy. Between sections, ptxas would make every wgmma synchronous for
      // it.
      if (!HAS_SECTIONS && done + in_run == lead - 1) prefetch_inputs(parameters, work, warp);
      if (!SUMS_EACH_STAGE) {
        WARPGROUP_WAIT(SHARES);
        if (SWEEPS && done + in_run == lead - 1) turn_give(1 - warp / 4);
        if (in_run > 0) ring_release(ring, previous);
      }
      multiply_add_go_on(state, ring_tile(ring) + a_offset, ring_tile(ring) + A_STAGE_BYTES);
      if (HAS_SECTIONS && in_run == 0) prefetch_inputs(parameters, work, warp);
      sink_overlap(sink, &parameters->multiply, in_run, length);
      previous = ring->stage;
      ring_increment_stage(ring);
    } while (++in_run < length);
    if (relays && warp < CONSUMER_WARPS - 4) turn_give(warp / 4 + 1);
    WARPGROUP_WAIT(0);
    ring_release(ring, previous);
    UNROLL (share, SHARES) multiply_add_end_run(state + share);
    done += length;
  } while (done < stages);
  UNROLL (share, SHARES) multiply_add_end(state + share);
}

// A warpgroup whose rows are past the end of their group leaves the tensor cores to the others.
INLINE void pass_tile(Ring *ring, const Work *work) {
  ROLLED
  for (int depth = (int)work->depth_begin; depth < (int)work->depth_end; depth += TILE_DEPTH) {
    ring_wait_full(ring);
    ring_release(ring, ring->stage);
    ring_increment_stage(ring);
  }
}

INLINE void start_run(MultiplyAddState *state, const Ring *ring, int warp, int in_tile) {
  ring_wait_full(ring);
  multiply_add_start(state, ring_tile(ring) + warp / 4 * 64 * A_LINE_BYTES, ring_tile(ring) + A_STAGE_BYTES,
                     0, in_tile);
}

// The main loop of a sweep whose sums are in runs, which are then of one stage. The other warpgroup is in its
// sink, so this one hides its own waits: it ends each run while the stage's other products are made, and the
// source looks at its lines during the first. Gives what the source has learnt. It gives the turn from the
// second stage on, so a tile must have two: SPLIT_LEAST_DEPTH sees to that.
INLINE bool multiply_brief_tile(MultiplyAddState *state, Ring *ring, const MultiplyParameters *multiply,
                                const Work *work, int warp) {
  const int stages = DIVIDE_UP((int)(work->depth_end - work->depth_begin), TILE_DEPTH);
  multiply_add_begin(state);
  turn_await(warp / 4);
  start_run(state, ring, warp, 0);
  const bool learnt = source_begin(multiply, work, work->row + warp * WARP_ROWS, work->column);
  WARPGROUP_WAIT(1);
  multiply_add_end_run(state);
  int previous = ring->stage;
  ring_increment_stage(ring);
  ROLLED
  for (int done = 1; done < stages; done++) {
    start_run(state, ring, warp, 1);
    if (done == stages - 1) turn_give(1 - warp / 4);
    WARPGROUP_WAIT(1);
    ring_release(ring, previous);
    multiply_add_end_run(state);
    previous = ring->stage;
    ring_increment_stage(ring);
  }
  WARPGROUP_WAIT(0);
  ring_release(ring, previous);
  multiply_add_end(state);
  return learnt;
}

INLINE void consume(const HopperParameters *parameters, Ring ring, int warp) {
  const MultiplyParameters *multiply = &parameters->multiply;
  SinkState sink =
      sink_open(shared_memory() + warp * SINK_WARP_BYTES, &parameters->maps[MAP_OUT], parameters->streamed);
  if (SWEEPS && warp / 4 == 1) turn_give(0);
  for (int64_t unit = block_index() / CLUSTER; unit < schedule_units(&multiply->schedule);
       unit = unit_to_multiply(&multiply->schedule, &ring, unit)) {
    Work work = block_work(&multiply->schedule, unit);
    const int64_t row = work.row + warp * WARP_ROWS;
    if (CUT == CUT_ROWS && warp_read(work.row + warp / 4 * 64 >= work.group_end, 0)) {
      pass_tile(&ring, &work);
      continue;
    }
    int tiles = sweep_tiles(multiply, &work);
    do {
      MultiplyAddState state[SHARES];
      const bool learnt = BRIEF ? multiply_brief_tile(state, &ring, multiply, &work, warp)
                                : source_begin(multiply, &work, row, work.column);
      if (!BRIEF) multiply_tile(state, &ring, parameters, &work, warp, &sink);
      if (CUT == CUT_ROWS && row >= work.group_end) continue;
      if (!schedule_join(&multiply->schedule, unit, ring, warp, state->sums.planes[0][0])) continue;
      if (SINK_WARP_BYTES > 0 && parameters->ring_offset == 0) ring_wait_idle(&ring);
      UNROLL (share, SHARES) {
        const int64_t top = row + share * SHARE_STEP;
        if (share > 0) sink_overlap(&sink, multiply, 0, 1);  // As at a run's last stage, it puts nothing off.
        if (source_end(multiply, &work, &state[share].sums, top, work.column, learnt))
          sink_take(&sink, multiply, &work, &state[share].sums, top, work.column);
        else
          sink_miss(multiply, &work, top, work.column);
      }
    } while (sweep_on(&work, &tiles));
  }
  if (SWEEPS && warp / 4 == 0) turn_await(0);
  sink_close(&sink, multiply);
}

KERNEL(THREADS, RESIDENTS) cgemm_hopper(PARAMETERS HopperParameters parameters) {
  step_prefetch(parameters.multiply.prefetches, 2);
  const int warp = (int)warp_read(thread_index() / 32, 0);  // Shows the compiler that it is uniform.
  const bool producer = thread_index() == 32 * CONSUMER_WARPS;
  const Ring ring = ring_open(shared_memory() + parameters.ring_offset, parameters.stages);
  if (producer) {
    if (!A_COPIED) tensor_map_prefetch(&parameters.maps[MAP_A]);
    if (!B_COPIED) tensor_map_prefetch(&parameters.maps[MAP_B]);
    if (!B_DEPTH_MAJOR && TILE_COLUMNS % 64) tensor_map_prefetch(&parameters.maps[MAP_B_EDGE]);
    const int row_bytes = TILE_COLUMNS / COLUMN_SPREAD * OUT_BYTES,
              box_bytes = TURNED ? BOX_ROWS * OUT_BYTES : SWIZZLE_BYTES;
    if (STORE_BY_TMA && row_bytes >= box_bytes) tensor_map_prefetch(&parameters.maps[MAP_OUT]);
    if (STORE_BY_TMA && row_bytes % box_bytes) tensor_map_prefetch(&parameters.maps[MAP_OUT_EDGE]);
  }
  ring_initialize(&ring, warp, 1 + COPIERS + (NOTE_BYTES ? NOTE_WRITERS : 0));
  if (warp < CONSUMER_WARPS) {
    step_touch(parameters.multiply.epilogue.out.rows | parameters.multiply.epilogue.out.columns);
  }
  // A producer that is sure to run waits for the previous kernel later, with its first tile found.
  if ((parameters.multiply.condition.flag || warp < CONSUMER_WARPS) &&
      !step_begin(&parameters.multiply.condition))
    return;

  if (warp >= CONSUMER_WARPS) {
    if (SHIFTS_REGISTERS) WARPGROUP_RELEASE_REGISTERS(PRODUCER_REGISTERS);
    produce(&parameters, ring, thread_index() - 32 * CONSUMER_WARPS);
  } else {
    if (SHIFTS_REGISTERS) WARPGROUP_CLAIM_REGISTERS(CONSUMER_REGISTERS);
    consume(&parameters, ring, warp);
  }
}
