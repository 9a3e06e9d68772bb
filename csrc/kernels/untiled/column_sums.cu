// A long vector times a tall matrix, or another vector. A block takes one part of the depth.
#include "kernels/untiled/tall.h"

enum { FEW_PASSES = MINIMUM(AT_ONCE, 3) };

// The sum of a thread's products in some passes from row `first` on. Short runs round less than one long sum.
INLINE Scalar passes_sum(const MatrixView *matrix, const MatrixView *vector, Seat seat, int64_t first,
                         int64_t end, int passes) {
  uint32_t words[AT_ONCE][4], factors[AT_ONCE][4];
  passes_fetch(words, passes, matrix->data + first * matrix->row_stride + seat.column * matrix->column_stride,
               matrix->row_stride, seat, end - first, MATRIX_FORM);
  passes_fetch(factors, passes, vector->data + first * vector->column_stride, vector->column_stride, seat,
               end - first, VECTOR_FORM);
  Scalar run = scalar_zero();
  UNROLL (i, passes)
    run = scalar_multiply_add(run, run_value(words[i], 0, MATRIX_FORM, SUM_TYPE),
                              run_value(factors[i], 0, VECTOR_FORM, SUM_TYPE), SUM_TYPE);
  return run;
}

KERNEL(COLUMN_SUMS_THREADS, 1) cgemm_column_sums(PARAMETERS TallParameters parameters) {
  step_prefetch(parameters.prefetches, 2);
  const Seat seat = seat_of(&parameters);
  Work work;
  work_choose_slab(&work, block_index(), &parameters.batch, &parameters.blocks, parameters.matrix.rows,
                   parameters.block_rows);
  const MatrixView matrix = matrix_select(&parameters.matrix, work.batch),
                   vector = matrix_select(&parameters.vector, work.batch);
  if (!step_begin(&parameters.condition)) return;

  Scalar sum = scalar_zero();
  const int round = AT_ONCE * seat.rows;
  int64_t first = work.depth_begin;
  ROLLED
  for (; first + FEW_PASSES * seat.rows < work.depth_end; first += round)
    sum = scalar_add(sum, passes_sum(&matrix, &vector, seat, first, work.depth_end, AT_ONCE), SUM_TYPE);
  if (first < work.depth_end)
    sum = scalar_add(sum, passes_sum(&matrix, &vector, seat, first, work.depth_end, FEW_PASSES), SUM_TYPE);

  // A warp adds up each column.
  shared_put(thread_index(), sum);
  block_synchronize();
  const int lane = thread_index() % 32;
  ROLLED
  for (int column = thread_index() / 32; column < seat.columns; column += COLUMN_SUMS_THREADS / 32) {
    sum = scalar_zero();
    UNROLL_BY_4
    for (int row = lane; row < seat.rows; row += 32)
      sum = scalar_add(sum, shared_get(row * seat.columns + column), SUM_TYPE);
    sum = lanes_sum(sum, SUM_TYPE, 32);
    if (lane == 0) result_store(&parameters, &work, column, sum);
  }
}
