// A long vector times a tall matrix, or another vector. A block takes one part of the depth.
#include "kernels/untiled/tall.h"

KERNEL(COLUMN_SUMS_THREADS, 1) cgemm_column_sums(PARAMETERS TallParameters parameters) {
  const Seat seat = seat_of(&parameters);
  Work work;
  work_choose_slab(&work, block_index(), &parameters.batch, &parameters.blocks, parameters.matrix.rows,
                   parameters.block_rows);
  const MatrixView matrix = matrix_select(&parameters.matrix, work.batch),
                   vector = matrix_select(&parameters.vector, work.batch);
  if (!step_begin(&parameters.condition)) return;

  Scalar sum = scalar_zero();
  ROLLED
  for (int64_t first = work.depth_begin; first < work.depth_end; first += AT_ONCE * seat.rows) {
    uint32_t words[AT_ONCE][4], factors[AT_ONCE][4];
    passes_fetch(words, matrix.data + first * matrix.row_stride + seat.column * matrix.column_stride,
                 matrix.row_stride, seat, work.depth_end - first, MATRIX_FORM);
    passes_fetch(factors, vector.data + first * vector.column_stride, vector.column_stride, seat,
                 work.depth_end - first, VECTOR_FORM);
    Scalar run = scalar_zero();  // Short runs round less than one long sum.
    UNROLL (i, AT_ONCE)
      run = scalar_multiply_add(run, run_value(words[i], 0, MATRIX_FORM, SUM_TYPE),
                                run_value(factors[i], 0, VECTOR_FORM, SUM_TYPE), SUM_TYPE);
    sum = scalar_add(sum, run, SUM_TYPE);
  }

  ROLLED
  for (int rows = seat.rows; rows > 1; rows = DIVIDE_UP(rows, 2)) {
    const int half = DIVIDE_UP(rows, 2);
    if (seat.row >= half && seat.row < rows) shared_put(thread_index(), sum);
    block_synchronize();
    if (seat.row + half < rows)
      sum = scalar_add(sum, shared_get(thread_index() + half * seat.columns), SUM_TYPE);
  }
  if (seat.row == 0) result_store(&parameters, &work, seat.column, sum);
}
