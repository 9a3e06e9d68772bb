// A float32 or complex64 operand as the real matrix that a split multiply takes.
//
// A complex line of k values becomes 2k reals. Each of b's becomes two lines, (re, -im) and (im, re), whose
// products with a's (re, im) are the two parts of one complex sum.
//
// Macros: SUM_TYPE; A_SOURCE_FORM and B_SOURCE_FORM.
#pragma once
#include "kernels/emulation/split_parameters.h"
#include "kernels/run.h"

#define REALS_PER_VALUE (TYPE_IS_COMPLEX(SUM_TYPE) ? 2 : 1)

INLINE LineSummary *line_summary(const GuardedOperand *operand, BatchCoordinate batch, int64_t line) {
  return (LineSummary *)matrix_select(&operand->summaries, batch).data + line;
}

INLINE int *line_places(const GuardedOperand *operand, BatchCoordinate batch, int64_t line) {
  return (int *)matrix_select(&operand->places, batch).data + line * SHORT_LINE;
}

// Reals `first` to `first + count - 1`, whole values and at most SPLIT_RUN, of a line of one matrix; zeros
// from `end` on.
INLINE void reals_load(float *reals, const MatrixView *matrix, bool is_b, int64_t line, int64_t first,
                       int64_t end, int count) {
  const Form form = is_b ? B_SOURCE_FORM : A_SOURCE_FORM;
  uint32_t words[RUN_WORDS(SPLIT_RUN, TYPE_COMPLEX128)];
  run_fetch_from(words, matrix, is_b ? line / REALS_PER_VALUE : line, first / REALS_PER_VALUE,
                 end / REALS_PER_VALUE, count / REALS_PER_VALUE, form);
  UNROLL (i, count) {
    const Scalar value = run_value(words, i / REALS_PER_VALUE, form, SUM_TYPE);
    if (i % REALS_PER_VALUE == 0)
      reals[i] = is_b && line % REALS_PER_VALUE ? value.imaginary32 : value.real32;
    else
      reals[i] = !is_b ? value.imaginary32 : line % 2 ? value.real32 : -value.imaginary32;
  }
}
