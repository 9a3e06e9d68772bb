// The guard of the split multiply: finds the sums that the halves may have spoilt, and has them made again.
//
// A few are repaired on the spot from the original operands. A warp with more leaves its whole share
// unwritten and marked, for the native multiply that follows.
//
// Macro: GUARDED, 0 only in the tests that show the guard to be needed.
#pragma once
#include "kernels/accumulators.h"
#include "kernels/marks.h"
#include "kernels/real_operand.h"

enum { MOST_REPAIRS = 8 };
static_assert(THREAD_ROWS * THREAD_COLUMNS <= 64, "one word holds a bit for each of a thread's sums");

INLINE const LineSummary *guard_summaries(const GuardedOperand *operand, const Work *work, int64_t line) {
  return (const LineSummary *)matrix_select(&operand->summaries, work->batch).data + line;
}

INLINE void guard_prefetch(const MultiplyParameters *parameters, const Work *work, int64_t row,
                           int64_t column) {
  const int line = thread_index() % 32 * (128 / (int)sizeof(LineSummary));
  if (line < WARP_ROWS) prefetch_near(guard_summaries(&parameters->guarded_a, work, row + line));
  if (line < WARP_COLUMNS)
    prefetch_near(guard_summaries(&parameters->guarded_b, work, column * COLUMN_SPREAD + line));
}

// Undoes the scaling of a sum, and tells whether it is in doubt.
INLINE bool guard_unscale(float *sum, LineSummary row, LineSummary column) {
  const bool near_the_losses = fabsf(*sum) < row.threshold + column.threshold;
  *sum *= row.scale * column.scale;
  // Whole numbers must be exact while they fit, but the product of two low halves is never formed.
  return near_the_losses | ((row.whole * column.whole > 1) & (fabsf(*sum) <= 0x1p25f));
}

// The whole warp takes one sum again, in float64.
INLINE float guard_recompute(const MultiplyParameters *parameters, const Work *work, int64_t row,
                             int64_t line) {
  const MatrixView a = matrix_select(&parameters->guarded_a.source, work->batch);
  const MatrixView b = matrix_select(&parameters->guarded_b.source, work->batch);
  const int64_t end = MINIMUM(work->depth_end / 2, a.columns * REALS_PER_VALUE);
  double sum = 0;
  for (int64_t first = work->depth_begin / 2 + thread_index() % 32 * SPLIT_RUN; first < end;
       first += 32 * SPLIT_RUN) {
    float x[SPLIT_RUN], y[SPLIT_RUN];
    reals_load(x, &a, false, row, first, end, SPLIT_RUN);
    reals_load(y, &b, true, line, first, end, SPLIT_RUN);
    UNROLL (i, SPLIT_RUN) sum = fma((double)x[i], (double)y[i], sum);
  }
  return (float)lanes_sum(scalar_double(sum, 0), TYPE_FLOAT64, 32).real64;
}

// Turns a warp's scaled sums, from (row, column) of the result, into true ones. False if it gave up.
INLINE bool guard_settle(const MultiplyParameters *parameters, const Work *work, Accumulators *sums,
                         int64_t row, int64_t column) {
  const LineSummary *rows = guard_summaries(&parameters->guarded_a, work, row + lane_row());
  const LineSummary *columns =
      guard_summaries(&parameters->guarded_b, work, column * COLUMN_SPREAD + lane_column());
  uint64_t doubts = 0;
  UNROLL (j, THREAD_COLUMNS)
    UNROLL (i, THREAD_ROWS)
      if (guard_unscale(&ACCUMULATOR(sums, 0, i, j), rows[row_offset(i)], columns[column_offset(j)]) &&
          GUARDED)
        doubts |= 1ull << (j * THREAD_ROWS + i);

  uint32_t lanes = warp_ballot(doubts != 0);
  const bool too_many =
      lanes && lanes_sum(scalar_integer(count_ones(doubts)), TYPE_INT32, 32).integer > MOST_REPAIRS;
  if (thread_index() % 32 == 0) marks_set(&parameters->marks, work, row, column, too_many);
  if (too_many) return false;

  for (; lanes; lanes = warp_ballot(doubts != 0)) {
    const int owner = lowest_one(lanes), mine = lowest_one(doubts | 1ull << 63);
    const int down = (int)warp_read(lane_row() + row_offset(mine % THREAD_ROWS), owner);
    const int across = (int)warp_read(lane_column() + column_offset(mine / THREAD_ROWS), owner);
    const float sum = guard_recompute(parameters, work, row + down, column * COLUMN_SPREAD + across);
    const int repaired = thread_index() % 32 == owner ? mine : -1;
    UNROLL (j, THREAD_COLUMNS)
      UNROLL (i, THREAD_ROWS)
        ACCUMULATOR(sums, 0, i, j) = repaired == j * THREAD_ROWS + i ? sum : ACCUMULATOR(sums, 0, i, j);
    if (repaired >= 0) doubts &= doubts - 1;
  }
  return true;
}
