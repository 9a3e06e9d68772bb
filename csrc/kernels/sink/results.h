// Where a thread's results are among its accumulators, and the slowest and most general way to store them.
#pragma once
#include "kernels/multiply_add/accumulators.h"
#include "kernels/sink/epilogue.h"

#define RESULT_COLUMNS (THREAD_COLUMNS / COLUMN_SPREAD)
#define RESULT_RUN (COLUMN_RUN / COLUMN_SPREAD)

// A thread's results j are the sums that start in its columns j * COLUMN_SPREAD.
INLINE int result_column(int j) {
  return column_offset(j * COLUMN_SPREAD) / COLUMN_SPREAD;
}

// Stores a thread's results one at a time: those that the source has, and that lie at least `diagonal`
// columns to the right of their row. Its first is at (row, column) of the result, and goes there or to the
// transpose.
INLINE void store_singly(const MultiplyParameters *parameters, const Work *work, const Accumulators *sums,
                         int64_t row, int64_t column, int diagonal, bool transposed) {
  EpilogueState epilogue;
  epilogue_open(&epilogue, &parameters->epilogue, work, transposed ? column : row, transposed ? row : column);
  UNROLL (i, THREAD_ROWS)
    UNROLL (j, RESULT_COLUMNS) {
      const int down = row_offset(i), across = result_column(j);
      if (across - down < diagonal || !source_has(parameters, work, row + down, column + across)) continue;
      const int to_row = transposed ? across : down, to_column = transposed ? down : across;
      const Scalar value = epilogue_apply(&epilogue, accumulators_sum(sums, i, j * COLUMN_SPREAD), SUM_TYPE,
                                          to_row, to_column);
      if (!epilogue_contains(&epilogue, to_row, to_column)) continue;
      scalar_store(window_at(&epilogue.out, to_row, to_column), OUT_TYPE, FORM_FLAGS(OUT_FORM), value,
                   PROGRAM_TYPE);
    }
}
