// Takes a warp's accumulators through the epilogue, straight from registers to the result.
//
// Macros: TRIANGLE, when sums on and above the diagonal also serve their mirror images; MASKED, when only
// marked results are wanted.
#pragma once
#include "kernels/accumulators.h"
#include "kernels/epilogue.h"
#include "kernels/marks.h"

#define RESULT_COLUMNS (THREAD_COLUMNS / COLUMN_SPREAD)
#define RESULT_RUN (COLUMN_RUN / COLUMN_SPREAD)

// A thread's results j are the sums that start in its columns j * COLUMN_SPREAD.
INLINE int result_column(int j) {
  return column_offset(j * COLUMN_SPREAD) / COLUMN_SPREAD;
}

INLINE Scalar result_value(const Epilogue *epilogue, const Accumulators *sums, int i, int j) {
  return epilogue_apply(epilogue, accumulators_sum(sums, i, j * COLUMN_SPREAD), SUM_TYPE, row_offset(i),
                        result_column(j));
}

// A row's inputs are all read before any store, which might alias them and would hold the loads up.
INLINE void store_rectangle(const Epilogue *epilogue, const Accumulators *sums) {
  enum { AT_ONCE = MINIMUM(RESULT_COLUMNS, 8) };
  UNROLL (i, THREAD_ROWS)
    UNROLL (group, RESULT_COLUMNS / AT_ONCE) {
      Scalar values[AT_ONCE];
      UNROLL (j, AT_ONCE) values[j] = result_value(epilogue, sums, i, group * AT_ONCE + j);
      UNROLL (run, AT_ONCE / RESULT_RUN)
        epilogue_store(epilogue, values + run * RESULT_RUN, RESULT_RUN, row_offset(i),
                       result_column(group * AT_ONCE + run * RESULT_RUN));
    }
}

// Stores one element at a time: those on or above the diagonal in a triangle, the marked ones under a mask.
INLINE void store_chosen(const Epilogue *epilogue, const Accumulators *sums, const Marks *marks,
                         const Work *work, int64_t row, int64_t column, bool mirrored) {
  const int diagonal = shortened(row - column) + mirrored;
  UNROLL (i, THREAD_ROWS)
    UNROLL (j, RESULT_COLUMNS) {
      const int down = row_offset(i), across = result_column(j);
      if (TRIANGLE && across - down < diagonal) continue;
      if (MASKED && !marks_test(marks, work, row + down, column + across)) continue;
      const int to_row = mirrored ? across : down, to_column = mirrored ? down : across;
      const Scalar value =
          epilogue_apply(epilogue, accumulators_sum(sums, i, j * COLUMN_SPREAD), SUM_TYPE, to_row, to_column);
      if (!epilogue_contains(epilogue, to_row, to_column)) continue;
      scalar_store(window_at(&epilogue->out, to_row, to_column), OUT_TYPE, FORM_FLAGS(OUT_FORM), value,
                   PROGRAM_TYPE);
    }
}

// The warp's share starts at (row, column) of the result.
INLINE void tile_store(const MultiplyParameters *parameters, const Work *work, const Accumulators *sums,
                       int64_t row, int64_t column) {
  row += lane_row(), column += lane_column() / COLUMN_SPREAD;
  Epilogue epilogue;
  epilogue_open(&epilogue, &parameters->epilogue, work, row, column);
  if (TRIANGLE || MASKED)
    store_chosen(&epilogue, sums, &parameters->marks, work, row, column, false);
  else
    store_rectangle(&epilogue, sums);
  if (!TRIANGLE) return;
  epilogue_open(&epilogue, &parameters->epilogue, work, column, row);
  store_chosen(&epilogue, sums, &parameters->marks, work, row, column, true);
}
