// A tall matrix of few columns, which a vector multiplies. Its rows are too short for a warp each, so threads
// are laid over whole rows one after another, as memory is. Each then stays in one column.
//
// Macros: SUM_TYPE; MATRIX_FORM and VECTOR_FORM, which say only the types.
#pragma once
#include "kernels/sink/epilogue.h"
#include "kernels/step.h"
#include "kernels/untiled/tall_parameters.h"

enum { AT_ONCE = TALL_AT_ONCE(SUM_TYPE), SUM_WORDS = RUN_WORDS(1, SUM_TYPE) };

// A thread's place among the rows that its block reads in one pass. Those left over have a row past them.
typedef struct {
  int row, column, rows, columns;
} Seat;

INLINE Seat seat_of(const TallParameters *parameters) {
  const int columns = (int)parameters->matrix.columns;
  const Seat seat = {thread_index() / columns, thread_index() % columns, parameters->pass_rows, columns};
  return seat;
}

// One element from each of some passes, and zeros once `left` rows are used up.
INLINE void passes_fetch(uint32_t (*words)[4], int passes, const char *address, int64_t row_stride, Seat seat,
                         int64_t left, Form form) {
  const int64_t stride = seat.rows * row_stride;
  const int valid = seat.row < seat.rows ? (int)MINIMUM(left, TALL_MOST_ROWS) - seat.row : 0;
  address += seat.row * row_stride;
  UNROLL (i, passes) run_fetch(words[i], address, 0, 1, i * seat.rows < valid, form), address += stride;
}

INLINE void shared_put(int index, Scalar value) {
  run_set((uint32_t *)shared_memory() + index * SUM_WORDS, 0, SUM_TYPE, scalar_encode(value, SUM_TYPE));
}

INLINE Scalar shared_get(int index) {
  return run_value((const uint32_t *)shared_memory() + index * SUM_WORDS, 0, SUM_TYPE, SUM_TYPE);
}

// The result is a row or a column.
INLINE void result_store(const TallParameters *parameters, const Work *work, int64_t index, Scalar sum) {
  EpilogueState epilogue;
  epilogue_open(&epilogue, &parameters->epilogue, work, parameters->makes_row ? 0 : index,
                parameters->makes_row ? index : 0);
  sum = epilogue_apply(&epilogue, sum, SUM_TYPE, 0, 0);
  epilogue_store(&epilogue, &sum, 1, 0, 0);
}
