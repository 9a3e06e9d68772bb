// A float32 or complex64 operand as the real matrix that a split multiply takes.
//
// A complex line of k values becomes 2k reals. Each of b's becomes two lines, (re, -im) and (im, re), whose
// products with a's (re, im) are the two parts of one complex sum.
//
// Macros: SUM_TYPE; A_SOURCE_FORM and B_SOURCE_FORM.
#pragma once
#include "kernels/emulation/split_parameters.h"
#include "kernels/run.h"
#include "kernels/schedule/work.h"

#define REALS_PER_VALUE (TYPE_IS_COMPLEX(SUM_TYPE) ? 2 : 1)

INLINE MatrixView guarded_matrix(const GuardedOperand *operand, BatchCoordinate batch) {
  const MatrixView matrix = matrix_select(&operand->source, batch);
  if (CUT != CUT_DEPTH) return matrix;
  const int64_t *start = operand->starts + batch.along[0];
  return matrix_subview(&matrix, 0, start[0], matrix.rows, start[1] - start[0]);
}

// A depth among the work's halves, as one within that matrix's. A group is not cut into parts.
INLINE int64_t guarded_depth(const Work *work, int64_t depth) {
  return CUT == CUT_DEPTH ? depth - work->depth_begin : depth;
}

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
