// Condenses each row of a warp's share into a cell: one Partial for each reducer, whose values are float32.
//
// A selection needs the elements themselves, but seldom any. So only the best is found, and where that passes
// the threshold that earlier panels left, the row's sums are stored for reduction/gather.cu.
#pragma once
#include "kernels/instructions/extremes.h"
#include "kernels/instructions/tensor_copy.h"
#include "kernels/reduction/values.h"
#include "kernels/sink/results.h"

enum { SINK_WARP_BYTES = 0, CHUNK = MINIMUM(RESULT_COLUMNS, 8) };

typedef int SinkState;

#define sink_open(memory, map, streamed) 0
#define sink_overlap(sink, parameters, stage, stages) (void)(sink)
#define sink_close(sink, parameters) (void)(sink)

// What a thread knows of one row, for one reducer.
typedef struct {
  float best, total;
  int column;  // Of the best.
} Digest;

// The value that changes nothing.
INLINE float neutral(int fold) {
  if (fold == FOLD_SUM) return 0;
  if (fold == FOLD_SMALLEST) return float_from_bits(~FLOAT_SIGN);
  return float_from_bits(FLOAT_INFINITY | (fold == FOLD_MINIMUM ? 0 : FLOAT_SIGN));
}

INLINE float better(float x, float y, int fold) {
  return fold == FOLD_SMALLEST  ? smaller_number(x, y)
         : fold == FOLD_MINIMUM ? smaller_or_nan(x, y)
                                : larger_or_nan(x, y);
}

// exp(x - largest), but 0 where both are minus infinity.
INLINE float term_below(float x, float largest) {
  return single_exp(x - larger_or_nan(largest, -0x1.fffffep127f));
}

INLINE float chunk_sum(float terms[CHUNK]) {
  UNROLL (j, CHUNK - 1) terms[(CHUNK - 2 - j) / 2] += terms[CHUNK - 1 - j];
  return terms[0];
}

// Takes the thread's results from `first` on.
INLINE void digest_chunk(Digest *digest, float values[CHUNK], int first, int fold, bool selects) {
  const float before = digest->best;
  if (fold != FOLD_SUM)
    UNROLL (j, CHUNK) {
      const bool has_index = FOLD_CHOOSES(fold) && !selects;
      const float best = better(digest->best, has_index ? values[j] + 0.0f : values[j], fold);  // Zeros tie.
      if (has_index && float_bits(best) != float_bits(digest->best))
        digest->column = result_column(first + j);
      digest->best = best;
    }
  if (fold == FOLD_LOGSUMEXP) {
    digest->total *= term_below(before, digest->best);
    UNROLL (j, CHUNK) values[j] = term_below(values[j], digest->best);
  }
  if (!FOLD_CHOOSES(fold)) digest->total += chunk_sum(values);
}

// Sums past the last column are garbage, which only a `ragged` share spends instructions on.
INLINE void digest_share(Digest digests[THREAD_ROWS][MOST_REDUCERS], const EpilogueState *epilogue,
                         const Accumulators *sums, bool ragged) {
  UNROLL (chunk, RESULT_COLUMNS / CHUNK)
    UNROLL (down, THREAD_ROWS) {
      float values[MOST_REDUCERS][CHUNK];
      UNROLL (j, CHUNK) {
        const int result = chunk * CHUNK + j, across = result_column(result);
        Scalar reduced[MOST_REDUCERS];
        epilogue_values(reduced, epilogue, accumulators_sum(sums, down, result), SUM_TYPE, row_offset(down),
                        across);
#define MASK(i, fold, type, position, selects) \
  values[i][j] = ragged && across >= epilogue->columns ? neutral(fold) : reduced[i].real32;
        REDUCERS(MASK)
      }
#define DIGEST(i, fold, type, position, selects) \
  digest_chunk(&digests[down][i], values[i], chunk *CHUNK, fold, selects);
      REDUCERS(DIGEST)
    }
}

INLINE float float_exchange(float x, int lane_mask) {
  return float_from_bits(warp_exchange(float_bits(x), lane_mask));
}

// The four lanes of a row all get its Partial. The share starts at `column` of the panel.
INLINE Partial digests_join(Digest own, int64_t column, int fold, bool selects) {
  float best = own.best, total = own.total;
  if (fold != FOLD_SUM)
    UNROLL (step, 2) best = better(best, float_exchange(best, 1 << step), fold);
  if (FOLD_CHOOSES(fold)) {
    uint32_t first = float_bits(own.best) == float_bits(best) ? lane_column() + own.column : WARP_COLUMNS;
    if (!selects)
      UNROLL (step, 2) {
        const uint32_t other = warp_exchange(first, 1 << step);
        first = MINIMUM(first, other);
      }
    return partial_of_choice(single_rank(best, fold), column + first);
  }
  if (fold == FOLD_LOGSUMEXP) total *= term_below(own.best, best);
  UNROLL (step, 2) total += float_exchange(total, 1 << step);
  return fold == FOLD_SUM ? partial_of_sum(total) : partial_of_exponentials(best, total);
}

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

// The guard's fallback will store these sums.
INLINE void sink_miss(const MultiplyParameters *parameters, const Work *work, int64_t row, int64_t column) {
  const CondenseParameters *own = (const CondenseParameters *)parameters->epilogue.sink;
  const Window cells = window_open(&own->cells, 0, work->batch, row, column / WARP_COLUMNS);
  ROLLED
  for (int down = thread_index() % 32; down < WARP_ROWS; down += 32)
    if (row + down < own->sums.rows && column < own->sums.columns)
      *(Partial *)window_at(&cells, down, 0) = cell_of_stored_sums();
}

INLINE void sink_take(SinkState *sink, const MultiplyParameters *parameters, const Work *work,
                      const Accumulators *sums, int64_t row, int64_t column) {
  (void)sink;
  const CondenseParameters *own = (const CondenseParameters *)parameters->epilogue.sink;
  if (row >= own->sums.rows || column >= own->sums.columns) return;
  row += lane_row();
  EpilogueState epilogue;
  epilogue_open(&epilogue, &parameters->epilogue, work, row, column + lane_column());
  const Window tally = window_open(&own->tally, 0, work->batch, MINIMUM(row, own->sums.rows - 1), 0);
  const Window cells = window_open(&own->cells, 0, work->batch, row, column / WARP_COLUMNS);

  Digest digests[THREAD_ROWS][MOST_REDUCERS];
  uint32_t thresholds[THREAD_ROWS][MOST_REDUCERS];  // Ranks, which are 0 until k elements have been met.
  UNROLL (down, THREAD_ROWS) {
    const Partial *known = (const Partial *)window_at(&tally, lesser(row_offset(down), epilogue.last_row), 0);
#define START(i, fold, type, position, selects)                                    \
  if (selects) thresholds[down][i] = (uint32_t)known[own->offsets[i]].choice.rank; \
  digests[down][i].best = neutral(fold), digests[down][i].total = 0, digests[down][i].column = 0;
    REDUCERS(START)
  }
  if (column + WARP_COLUMNS <= own->sums.columns)
    digest_share(digests, &epilogue, sums, false);
  else
    digest_share(digests, &epilogue, sums, true);

  UNROLL (down, THREAD_ROWS) {
    Partial partials[MOST_REDUCERS];
    bool is_wanted = false;  // A tie with the threshold is not, since that has the lower index.
#define JOIN(i, fold, type, position, selects)                         \
  partials[i] = digests_join(digests[down][i], column, fold, selects); \
  if (selects)                                                         \
    is_wanted |= thresholds[down][i] == 0 || (uint32_t)partials[i].choice.rank > thresholds[down][i];
    REDUCERS(JOIN)
    if (row_offset(down) >= epilogue.rows) continue;
    if (is_wanted) store_row(&own->sums, work, sums, down, row + row_offset(down), column + lane_column());
    Partial *cell = (Partial *)window_at(&cells, row_offset(down), 0);
#define WRITE(i, fold, type, position, selects) \
  if (lane_column() == 0) cell[i] = is_wanted ? cell_of_stored_sums() : partials[i];
    REDUCERS(WRITE)
  }
  warp_synchronize();  // The next tile's multiplies need the lanes together.
}
