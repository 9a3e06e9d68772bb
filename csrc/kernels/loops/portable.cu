// The portable kernel, for every GPU from Turing on and for every type, stride and alignment. All its warps
// load and multiply: tile iterators fill stages ahead of the shared load stream, which feeds the
// multiply-add.
//
// Macros: THREADS and RESIDENTS; PERSISTENT, when a block takes several tiles; SHORT_DEPTH, when a tile's
// start and end count; the headers of the parts, and their macros.
#define STORE_BY_TMA 0
#define MAP_RANK 0
#define BACKLOG_ROOM 0
#define LOADERS THREADS
#define MOST_PASSES MAXIMUM(PASSES(TILE_ROWS, A_RUN *A_PACKING), PASSES(TILE_COLUMNS, B_RUN))
// clang-format off: each may use those before it.
#include SCHEDULE
#include SOURCE
#include SINK
// clang-format on
#include "kernels/loops/shared_load_stream.h"
#include "kernels/loops/tile_iterator.h"
#include "kernels/step.h"

static_assert(THREADS == 32 * LAYERS * (TILE_ROWS / WARP_ROWS) * (TILE_COLUMNS / WARP_COLUMNS),
              "warps cover the tile");
static_assert(THREADS * A_RUN >=
                      MAXIMUM(TILE_DEPTH * A_SOURCE_DEPTH_MAJOR, TILE_ROWS * !A_SOURCE_DEPTH_MAJOR) &&
                  THREADS * B_RUN >=
                      MAXIMUM(TILE_DEPTH * B_SOURCE_DEPTH_MAJOR, TILE_COLUMNS * !B_SOURCE_DEPTH_MAJOR),
              "one pass of a tile iterator covers whole rows");

// The global load stream: both operands' iterators, and how many stages they have yet to load.
typedef struct {
  TileIterator a, b;
  int64_t stages;
} GlobalLoadStream;

// Past the end, asynchronous copies just write zeros. That keeps the main loop free of branches, so that
// the compiler spreads its loads among the multiply-adds. With a short depth, they would be half of all.
INLINE void global_fetch(GlobalLoadStream *stream, int stage) {
  if ((A_ASYNCHRONOUS && !SHORT_DEPTH) || stream->stages > 0)
    iterator_fetch(&stream->a, a_layout(), stage_a(stage));
  if ((B_ASYNCHRONOUS && !SHORT_DEPTH) || stream->stages > 0)
    iterator_fetch(&stream->b, b_layout(), stage_b(stage));
}

INLINE void global_commit(GlobalLoadStream *stream, int stage) {
  if (stream->stages-- > 0) {
    iterator_commit(&stream->a, a_layout(), stage_a(stage));
    iterator_commit(&stream->b, b_layout(), stage_b(stage));
  }
  if (A_ASYNCHRONOUS || B_ASYNCHRONOUS) async_copy_commit();
}

// Waits until the oldest stage being loaded is there for the whole block.
INLINE void global_wait(void) {
  if (A_ASYNCHRONOUS || B_ASYNCHRONOUS) ASYNC_COPY_WAIT(STAGES - 2);
  block_synchronize();
}

// The main loop. A stage's last fragment is in registers before the one barrier, which both frees that
// stage and opens the next, so the multiply-add has work on each side of it.
INLINE void multiply_tile(MultiplyAddState *state, const MultiplyParameters *parameters, const Work *work,
                          SharedLoadStream shared) {
  GlobalLoadStream global;
  global.stages = DIVIDE_UP(work->depth_end - work->depth_begin, TILE_DEPTH);
  iterator_open(&global.a, a_layout(), &parameters->a, work, work->row);
  iterator_open(&global.b, b_layout(), &parameters->b, work, work->column * COLUMN_SPREAD);
  iterator_pin(&global.a), iterator_pin(&global.b);
  follow_previous_kernel();
  ROLLED
  for (int stage = 0; stage < STAGES - 1; stage++)
    global_fetch(&global, stage), global_commit(&global, stage);
  source_open(state, parameters, work, work->row + shared.row, work->column + shared.column);
  global_wait();

  multiply_add_begin(state);
  shared.stage = 0;
  stream_copy(&shared, 0);
  do {
    const int free_stage = stream_previous_stage(&shared);
    UNROLL (step, STAGE_STEPS) {
      stream_commit(&shared);
      if (step == 0) global_fetch(&global, free_stage);
      if (step == STAGE_STEPS - 1) {
        global_commit(&global, free_stage);
        global_wait();
        stream_increment_stage(&shared);
      }
      stream_copy(&shared, (step + 1) % STAGE_STEPS);
      source_step(state, step);
      multiply_add(state, &shared.committed);
    }
  } while (global.stages > 1 - STAGES);
  multiply_add_end(state);
  // In float64, products of narrower values cannot underflow.
  if (ARITHMETIC != ARITHMETIC_DOUBLE || TYPE_IS_DOUBLE(A_TYPE) || TYPE_IS_DOUBLE(B_TYPE))
    accumulators_drop_negative_zeros(&state->sums);
  // The next tile's loads must meet neither those zeros nor the last, unused, copy.
  if (A_ASYNCHRONOUS || B_ASYNCHRONOUS) ASYNC_COPY_WAIT(0);
  if (PERSISTENT || LAYERS > 1) block_synchronize();
}

// Adds the other layers' sums to the first's, in order, through the idle stages.
INLINE void layers_join(Accumulators *sums, int layer) {
  static_assert(LAYERS == 1 || (THREADS == 32 * LAYERS && WARP_ROWS == 16),
                "a layer is one warp, with one row of blocks");
  enum { COUNT = 2 * THREAD_COLUMNS };
  Real(*passed)[PLANES][COUNT][32] = (Real(*)[PLANES][COUNT][32])shared_memory();
  const int lane = thread_index() % 32;
  if (layer > 0)
    UNROLL (plane, PLANES)
      UNROLL (i, COUNT) passed[layer - 1][plane][i][lane] = sums->planes[plane][0][i];
  block_synchronize();
  if (layer == 0)
    UNROLL (other, LAYERS - 1)
      UNROLL (plane, PLANES)
        UNROLL (i, COUNT) sums->planes[plane][0][i] += passed[other][plane][i][lane];
  block_synchronize();
}

INLINE Work block_work(const ScheduleParameters *schedule, int64_t unit) {
  return schedule_work(schedule, unit, TILE_ROWS, TILE_COLUMNS / COLUMN_SPREAD);
}

INLINE void run_unit(const MultiplyParameters *parameters, int64_t unit, SharedLoadStream shared,
                     SinkState *sink) {
  Work work = block_work(&parameters->schedule, unit);
  if (!source_has_tile(parameters, &work)) return;
  MultiplyAddState state;
  multiply_tile(&state, parameters, &work, shared);
  if (CUT == CUT_DEPTH && work.depth_begin == work.depth_end) accumulators_clear(&state.sums);
  if (LAYERS > 1) layers_join(&state.sums, shared.layer);
  if (shared.layer > 0) return;

  // A large tile has no registers in which to remember where it is.
  if (THREADS * RESIDENTS <= 256 || SELECTIVE) work = block_work(&parameters->schedule, disguised(unit));
  const int64_t row = work.row + shared.row, column = work.column + shared.column / COLUMN_SPREAD;
  if (source_end(parameters, &work, &state.sums, row, column, source_begin(parameters, &work, row, column)))
    sink_take(sink, parameters, &work, &state.sums, row, column);
  else
    sink_miss(parameters, &work, row, column);
}

KERNEL(THREADS, RESIDENTS) cgemm_portable(PARAMETERS MultiplyParameters parameters) {
  step_prefetch(parameters.prefetches, 2);
  // A step that is sure to run waits for the previous kernel later, with its first addresses found.
  if (parameters.condition.flag && !step_begin(&parameters.condition)) return;
  const int warp = thread_index() / 32, warps_down = TILE_ROWS / WARP_ROWS;
  SharedLoadStream shared;
  shared.row = warp % warps_down * WARP_ROWS;
  shared.column = LAYERS > 1 ? 0 : warp / warps_down * WARP_COLUMNS;
  shared.layer = LAYERS > 1 ? warp : 0;
  SinkState sink = sink_open(stage_a(STAGES) + warp * SINK_WARP_BYTES, 0, false);
  int64_t unit = block_index();
  if (CUT && unit >= schedule_units(&parameters.schedule)) return;
  do run_unit(&parameters, unit, shared, &sink);
  while (PERSISTENT && (unit += block_count()) < schedule_units(&parameters.schedule));
  sink_close(&sink, &parameters);
}
