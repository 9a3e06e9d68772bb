// A tall matrix times a short vector. A block brings its rows to shared memory, where a thread sums each.
#include "kernels/untiled/tall.h"

KERNEL(ROW_SUMS_THREADS, 1) cgemm_row_sums(PARAMETERS TallParameters parameters) {
  step_prefetch(parameters.prefetches, 2);
  const Seat seat = seat_of(&parameters);
  int64_t index = block_index();
  const int64_t first = divide(&index, &parameters.blocks) * parameters.block_rows;
  Work work;
  work.batch = work.out_batch = batch_coordinate(&parameters.batch, index);
  const MatrixView matrix = matrix_select(&parameters.matrix, work.batch),
                   vector = matrix_select(&parameters.vector, work.batch);
  if (!step_begin(&parameters.condition)) return;

  // The vector comes first. An odd pitch spreads the rows over the banks.
  const int pitch = seat.columns | 1;
  uint32_t words[AT_ONCE][4], factor[4];
  passes_fetch(words, AT_ONCE, matrix.data + first * matrix.row_stride + seat.column * matrix.column_stride,
               matrix.row_stride, seat, matrix.rows - first, MATRIX_FORM);
  run_fetch_from(factor, &vector, 0, seat.column, seat.row == 0 ? seat.columns : 0, 1, VECTOR_FORM);
  if (seat.row == 0) shared_put(seat.column, run_value(factor, 0, VECTOR_FORM, SUM_TYPE));
  if (seat.row < seat.rows)
    UNROLL (i, AT_ONCE)
      shared_put((1 + i * seat.rows + seat.row) * pitch + seat.column,
                 run_value(words[i], 0, MATRIX_FORM, SUM_TYPE));
  block_synchronize();

  const int rows = (int)MINIMUM(parameters.block_rows, matrix.rows - first);
  ROLLED
  for (int row = thread_index(); row < rows; row += ROW_SUMS_THREADS) {
    Scalar sum = scalar_zero();
    for (int column = 0; column < seat.columns; column++)
      sum = scalar_multiply_add(sum, shared_get((1 + row) * pitch + column), shared_get(column), SUM_TYPE);
    result_store(&parameters, &work, first + row, sum);
  }
}
