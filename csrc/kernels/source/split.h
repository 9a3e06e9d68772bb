// The halves that emulation/split.cu makes, and their guard, which finds the sums that the halves may have
// spoilt, and has them made again.
//
// Short sums, and a few others, are repaired on the spot from the original operands. A warp with more leaves
// its whole share unwritten and marked, for the native multiply that follows.
#pragma once
#include "kernels/emulation/short_sums.h"
#include "kernels/emulation/split_marks.h"

#define source_open(state, parameters, work, row, column)
#define source_step(state, step)
#define source_has_tile(parameters, work) true
#define source_has(parameters, work, row, column) true

enum { MOST_REPAIRS = 8 };
static_assert(WARP_ROWS <= 32 && WARP_COLUMNS % 32 == 0, "a lane reads one row's summary");
static_assert(THREAD_ROWS * THREAD_COLUMNS <= 64, "one word holds a bit for each of a thread's sums");

// Between two lines that are not, the product of their scales is a normal float32.
INLINE bool is_extreme(LineSummary line) {
  return line.scale < 0x1p-63f || line.scale > 0x1p63f;
}

// Whether any of a warp's lines could put a sum in doubt. Mostly none can. Asked before the main loop, it
// also brings the summaries into the cache.
INLINE bool source_begin(const MultiplyParameters *parameters, const Work *work, int64_t row,
                         int64_t column) {
  const Guard *guard = guard_of(parameters);
  const int lane = thread_index() % 32;
  const LineSummary own_row = line_summary(&guard->a, work->batch, row)[lane % WARP_ROWS];
  bool losses = own_row.threshold > 0 || own_row.terms || is_extreme(own_row), whole_columns = false,
       large = own_row.whole > 1;
  UNROLL (j, WARP_COLUMNS / 32) {
    const LineSummary own_column =
        line_summary(&guard->b, work->batch, column * COLUMN_SPREAD)[32 * j + lane];
    losses |= own_column.threshold > 0 || own_column.terms || is_extreme(own_column);
    whole_columns |= own_column.whole > 0, large |= own_column.whole > 1;
  }
  return warp_ballot(losses) ||
         (warp_ballot(own_row.whole > 0) && warp_ballot(whole_columns) && warp_ballot(large));
}

INLINE bool guard_doubts(float scaled_sum, LineSummary row, LineSummary column) {
  // Whole numbers must be exact while they fit, but the product of two low halves is never formed.
  const float inexact = row.whole * column.whole > 1 ? 0x1p25f : -1;
  const float scale = row.scale * column.scale;  // A power of two, so exact unless it is out of range.
  return (fabsf(scaled_sum) < row.threshold + column.threshold) | (fabsf(scaled_sum) * scale <= inexact) |
         (scale == 0) | (scale > 0x1p127f);
}

// The whole warp takes one sum again, in float64.
INLINE float guard_recompute(const Guard *guard, const Work *work, int64_t row, int64_t line) {
  const MatrixView a = guarded_matrix(&guard->a, work->batch);
  const MatrixView b = guarded_matrix(&guard->b, work->batch);
  const int64_t end = MINIMUM(guarded_depth(work, work->depth_end) / 2, a.columns * REALS_PER_VALUE);
  double sum = 0;
  ROLLED
  for (int64_t first = guarded_depth(work, work->depth_begin) / 2 + thread_index() % 32 * SPLIT_RUN;
       first < end; first += 32 * SPLIT_RUN) {
    float x[SPLIT_RUN], y[SPLIT_RUN];
    reals_load(x, &a, false, row, first, end, SPLIT_RUN);
    reals_load(y, &b, true, line, first, end, SPLIT_RUN);
    UNROLL (i, SPLIT_RUN) sum = fma((double)x[i], (double)y[i], sum);
  }
  return (float)lanes_sum(scalar_double(sum, 0), TYPE_FLOAT64, 32).real64;
}

// Turns a warp's scaled sums, from (row, column) of the result, into true ones. False if it gave up.
INLINE bool source_end(const MultiplyParameters *parameters, const Work *work, Accumulators *sums,
                       int64_t row, int64_t column, bool needed) {
  const Guard *guard = guard_of(parameters);
  const LineSummary *rows = line_summary(&guard->a, work->batch, row + lane_row());
  const LineSummary *columns = line_summary(&guard->b, work->batch, column * COLUMN_SPREAD + lane_column());
  uint64_t doubts = 0;
  if (needed) {
    UNROLL (j, THREAD_COLUMNS) {
      uint32_t bits = 0;
      UNROLL (i, THREAD_ROWS)
        bits |=
            (uint32_t)guard_doubts(ACCUMULATOR(sums, 0, i, j), rows[row_offset(i)], columns[column_offset(j)])
            << i;
      doubts |= (uint64_t)bits << j * THREAD_ROWS;
      if (j % 8 == 7)
        warp_synchronize();  // Keeps the loads from all being issued at once, for lack of registers.
    }
  }
  UNROLL (j, THREAD_COLUMNS)
    UNROLL (i, THREAD_ROWS)
      ACCUMULATOR(sums, 0, i, j) *= rows[row_offset(i)].scale * columns[column_offset(j)].scale;

  uint32_t lanes = warp_ballot(doubts != 0);
  const int count = lanes ? (int)lanes_sum(scalar_integer(count_ones(doubts)), TYPE_INT32, 32).integer : 0;
  // The vote shows the compiler that the warp stays together, so the main loop keeps its uniform registers.
  const bool too_many = warp_ballot(count > MOST_REPAIRS) ||
                        (needed && !short_sums_make(sums, guard, work, row + lane_row(),
                                                    column * COLUMN_SPREAD + lane_column()));
  if (thread_index() % 32 == 0) marks_set(&guard->marks, work, row, column, too_many);
  if (too_many) return false;

  for (; lanes; lanes = warp_ballot(doubts != 0)) {
    const int owner = lowest_one(lanes), mine = lowest_one(doubts | 1ull << 63);
    const int down = (int)warp_read(lane_row() + row_offset(mine % THREAD_ROWS), owner);
    const int across = (int)warp_read(lane_column() + column_offset(mine / THREAD_ROWS), owner);
    const float sum = guard_recompute(guard, work, row + down, column * COLUMN_SPREAD + across);
    const int repaired = thread_index() % 32 == owner ? mine : -1;
    UNROLL (j, THREAD_COLUMNS)
      UNROLL (i, THREAD_ROWS)
        ACCUMULATOR(sums, 0, i, j) = repaired == j * THREAD_ROWS + i ? sum : ACCUMULATOR(sums, 0, i, j);
    if (repaired >= 0) doubts &= doubts - 1;
  }
  return true;
}
