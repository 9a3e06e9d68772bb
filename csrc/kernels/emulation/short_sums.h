// Short sums: those of a line with few nonzeros, as in stencils, scalings and selections. Each thread makes
// its own again from the original operands, at the places that splitting listed, and so skips all the zeros.
//
// Macro: NATIVE_TYPE, the real type that this GPU's native kernel sums in.
#pragma once
#include "kernels/emulation/split_lines.h"
#include "kernels/multiply_add/accumulators.h"
#include "kernels/schedule/work.h"

enum { SHORT_COLUMNS = 8 / THREAD_ROWS };  // Made together, so that their loads are in flight together.

// The place of a line's nonzero, or -1 if it has no such term in the work's part of the depth.
INLINE int short_place(const GuardedOperand *operand, const Work *work, int64_t line, int term, int terms) {
  const int place = term < terms ? line_places(operand, work->batch, line)[term] : -1;
  const int half = 2 * REALS_PER_VALUE * place;
  return half >= (int)guarded_depth(work, work->depth_begin) &&
                 half < (int)guarded_depth(work, work->depth_end)
             ? place
             : -1;
}

// A line as a matrix of its own. One outside the operand is the last, and makes sums that are never stored.
INLINE MatrixView short_line(const GuardedOperand *operand, const Work *work, int64_t line) {
  MatrixView matrix = guarded_matrix(operand, work->batch);
  matrix.data += MINIMUM(line, matrix.rows - 1) * matrix.row_stride;
  return matrix;
}

// Adds the product at one place. No place adds 0 times the last, without a branch that would hold up loads.
INLINE void short_add(Scalar *sum, const MatrixView *a, const MatrixView *b, int part, int place) {
  const int64_t first = (int64_t)lesser(place, (uint32_t)a->columns - 1) * REALS_PER_VALUE;
  float x[REALS_PER_VALUE], y[REALS_PER_VALUE];
  reals_load(x, a, false, 0, first, first + REALS_PER_VALUE, REALS_PER_VALUE);
  reals_load(y, b, true, part, first, first + REALS_PER_VALUE, REALS_PER_VALUE);
  UNROLL (i, REALS_PER_VALUE)
    *sum = scalar_multiply_add(
        *sum, scalar_convert(scalar_single(place < 0 ? 0 : x[i], 0), TYPE_FLOAT32, NATIVE_TYPE),
        scalar_convert(scalar_single(y[i], 0), TYPE_FLOAT32, NATIVE_TYPE), NATIVE_TYPE);
}

// Makes the short ones among a thread's sums, whose first is of a's `row` and b's `line`. False, with the
// sums unspecified, where the native kernel would be faster. The whole warp calls it.
INLINE bool short_sums_make(Accumulators *sums, const Guard *guard, const Work *work, int64_t row,
                            int64_t line) {
  const GuardedOperand *a = &guard->a, *b = &guard->b;
  ROLLED
  for (int group = 0; group < THREAD_COLUMNS / SHORT_COLUMNS; group++, line += column_offset(SHORT_COLUMNS)) {
    int row_terms[THREAD_ROWS], column_terms[SHORT_COLUMNS], longest = 0;
    UNROLL (i, THREAD_ROWS) row_terms[i] = line_summary(a, work->batch, row + row_offset(i))->terms;
    UNROLL (j, SHORT_COLUMNS) column_terms[j] = line_summary(b, work->batch, line + column_offset(j))->terms;
    Scalar made[THREAD_ROWS][SHORT_COLUMNS];
    UNROLL (i, THREAD_ROWS)
      UNROLL (j, SHORT_COLUMNS) {
        made[i][j] = scalar_zero();
        longest = MAXIMUM(longest, row_terms[i] ? row_terms[i] : column_terms[j]);
      }
    if (warp_ballot(longest * SHORT_TERM_COST > (work->depth_end - work->depth_begin) / 2)) return false;

    MatrixView rows[THREAD_ROWS], columns[SHORT_COLUMNS];
    UNROLL (i, THREAD_ROWS) rows[i] = short_line(a, work, row + row_offset(i));
    UNROLL (j, SHORT_COLUMNS / REALS_PER_VALUE)
      columns[j] = short_line(b, work, (line + column_offset(j * REALS_PER_VALUE)) / REALS_PER_VALUE);
    ROLLED
    for (int term = 0; term < longest; term++) {
      int row_places[THREAD_ROWS], column_places[SHORT_COLUMNS];
      UNROLL (i, THREAD_ROWS) row_places[i] = short_place(a, work, row + row_offset(i), term, row_terms[i]);
      UNROLL (j, SHORT_COLUMNS)
        column_places[j] = short_place(b, work, line + column_offset(j), term, column_terms[j]);
      UNROLL (i, THREAD_ROWS)
        UNROLL (j, SHORT_COLUMNS)
          short_add(&made[i][j], &rows[i], &columns[j / REALS_PER_VALUE], j % REALS_PER_VALUE,
                    row_terms[i] ? row_places[i] : column_places[j]);
    }
    UNROLL (i, THREAD_ROWS)
      UNROLL (j, THREAD_COLUMNS) {
        const float sum = scalar_convert(made[i][j % SHORT_COLUMNS], NATIVE_TYPE, TYPE_FLOAT32).real32;
        const bool is_made = j / SHORT_COLUMNS == group && row_terms[i] | column_terms[j % SHORT_COLUMNS];
        ACCUMULATOR(sums, 0, i, j) = is_made ? sum : ACCUMULATOR(sums, 0, i, j);
      }
  }
  return true;
}
