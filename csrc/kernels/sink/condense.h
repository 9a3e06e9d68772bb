// Condenses each row of a warp's share into a cell: one Partial for each reducer.
//
// A selection needs the elements themselves, but seldom any. So only the best is found, and where that passes
// the threshold that earlier panels left, the row's sums are stored for reduction/gather.cu.
//
// Macro: JOINS_TILES, where a cell spans all the tiles of a sweep.
#pragma once
#include "kernels/instructions/tensor_copy.h"
#include "kernels/reduction/digest.h"
#include "kernels/sink/results.h"

enum { SINK_WARP_BYTES = 0 };

typedef struct {
  Digests digests;
  int skipped;  // The cell's columns in earlier tiles.
} SinkState;

INLINE SinkState sink_open(char *memory, const TensorMap *map, bool streamed) {
  (void)memory, (void)map, (void)streamed;
  SinkState sink;
  digests_open(&sink.digests), sink.skipped = 0;
  return sink;
}

#define sink_overlap(sink, parameters, stage, stages) (void)(sink)
#define sink_close(sink, parameters) (void)(sink)

// `row` and `column` are the thread's own.
INLINE void store_row(const MatrixView *view, const Work *work, const Accumulators *sums, int down,
                      int64_t row, int64_t column) {
  const Form form = TYPE_FLOAT32 | FORM_CONTIGUOUS | FORM_VECTORS;
  const Window window = window_open(view, form, work->batch, row, column);
  const int columns = shortened(view->columns - column);
  UNROLL (run, RESULT_COLUMNS / RESULT_RUN) {
    Scalar values[RESULT_RUN];
    uint32_t words[RESULT_RUN];
    UNROLL (j, RESULT_RUN) values[j] = accumulators_sum(sums, down, run * RESULT_RUN + j);
    run_encode(words, values, RESULT_RUN, SUM_TYPE, form);
    const int across = result_column(run * RESULT_RUN);
    if (across < columns)
      vector_store(window_at(&window, 0, across), words, sizeof words);  // Rows are padded.
  }
}

// The guard's fallback will store these sums, for reduction/digest.cu.
INLINE void sink_miss(const MultiplyParameters *parameters, const Work *work, int64_t row, int64_t column) {
  const CondenseParameters *own = (const CondenseParameters *)parameters->epilogue.sink;
  const Window cells = window_open(&own->cells, 0, work->batch, row, column / WARP_COLUMNS);
  const int down = thread_index() % 32 * 16;
  if (down < WARP_ROWS && row + down < own->sums.rows && column < own->sums.columns)
    *(Partial *)window_at(&cells, down, 0) = cell_missed();
}

INLINE void digest_share(Digests *digests, const CondenseParameters *own, const EpilogueState *epilogue,
                         const Accumulators *sums, int down, int skipped, int64_t column) {
  if (column + WARP_COLUMNS <= own->sums.columns)
    UNROLL (chunk, RESULT_COLUMNS / CHUNK)
      digests_take(digests, *epilogue, sums, down, chunk, skipped, chunk * CHUNK_COLUMNS, true);
  else
    UNROLL (chunk, RESULT_COLUMNS / CHUNK)
      digests_take(digests, *epilogue, sums, down, chunk, skipped, chunk * CHUNK_COLUMNS, false);
}

// Of the thread's rows `down` and `down` + 1. Its first is `row`, and the warp's share starts at `column`.
INLINE void condense_rows(const CondenseParameters *own, const EpilogueState *epilogue, const Work *work,
                          const Accumulators *sums, int down, int64_t row, int64_t column) {
  const Window tally = window_open(&own->tally, 0, work->batch, MINIMUM(row, own->sums.rows - 1), 0);
  uint32_t thresholds[2][MOST_REDUCERS];  // Ranks, which are 0 until k elements have been met.
  UNROLL (j, 2) {
    const Partial *known =
        (const Partial *)window_at(&tally, lesser(row_offset(down + j), epilogue->last_row), 0);
#define FETCH(i, fold, type, position, selects) \
  thresholds[j][i] = (selects) ? (uint32_t)known[own->offsets[i]].choice.rank : 0;
    REDUCERS(FETCH)
  }

  Digests digests;
  digests_open(&digests);
  digest_share(&digests, own, epilogue, sums, down, 0, column);

  const Window cells =
      window_open(&own->cells, 0, work->batch, row, (int64_t)((uint64_t)column / WARP_COLUMNS));
  Partial partials[2][MOST_REDUCERS];
#define JOIN(i, fold, type, position, selects) \
  UNROLL (j, 2) partials[j][i] = digest_join(&digests.of[j][i], column, fold, selects);
  REDUCERS(JOIN)
  UNROLL (j, 2) {
    const int offset = row_offset(down + j);
    if (offset >= epilogue->rows) continue;
    bool is_wanted = false;  // A tie with the threshold is not, since that has the lower index.
#define TEST(i, fold, type, position, selects) \
  is_wanted |=                                 \
      (selects) && (thresholds[j][i] == 0 || (uint32_t)partials[j][i].choice.rank > thresholds[j][i]);
    REDUCERS(TEST)
    if (is_wanted) store_row(&own->sums, work, sums, down + j, row + offset, column + lane_column());
    Partial *cell = (Partial *)window_at(&cells, offset, 0);
#define WRITE(i, fold, type, position, selects) \
  if (lane_column() == 0) cell[i] = (selects) && !is_wanted ? partial_empty() : partials[j][i];
    REDUCERS(WRITE)
  }
}

INLINE void sink_take(SinkState *sink, const MultiplyParameters *parameters, const Work *work,
                      const Accumulators *sums, int64_t row, int64_t column) {
  const CondenseParameters *own = (const CondenseParameters *)parameters->epilogue.sink;
  if (row >= own->sums.rows || column >= own->sums.columns) return;
  EpilogueState epilogue;
  epilogue_open(&epilogue, &parameters->epilogue, work, row + lane_row(), column + lane_column());
  if (JOINS_TILES) {
    const int width = parameters->schedule.sweep * WARP_COLUMNS;
    digest_share(&sink->digests, own, &epilogue, sums, 0, sink->skipped, column);
    sink->skipped += WARP_COLUMNS;
    if (sink->skipped == width || column + WARP_COLUMNS >= own->sums.columns) {
      digests_close(&sink->digests, &own->cells, work->batch, row, (uint32_t)column / width,
                    column + WARP_COLUMNS - sink->skipped);
      *sink = sink_open(0, 0, false);
    }
  } else {
    UNROLL (pair, THREAD_ROWS / 2)
      condense_rows(own, &epilogue, work, sums, 2 * pair, row + lane_row(), column);
  }
  warp_synchronize();  // The next tile's multiplies need the lanes together.
}
