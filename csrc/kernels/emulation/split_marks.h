// Marks: how a split multiply tells the native one that follows it which results are still to be made.
#pragma once
#include "kernels/emulation/split_parameters.h"
#include "kernels/schedule/work.h"

INLINE const Guard *guard_of(const MultiplyParameters *parameters) {
  return (const Guard *)parameters->source;
}

INLINE uint8_t *marks_cell(const Marks *marks, const Work *work, int64_t row, int64_t column) {
  if (CUT == CUT_ROWS) row -= work->group_begin;
  return marks->cells + (work->slab * marks->rows + (row >> marks->row_shift)) * marks->columns +
         (column >> marks->column_shift);
}

INLINE bool marks_contain(const Marks *marks, const Work *work, int64_t row, int64_t column) {
  return (CUT == CUT_ROWS ? row < work->group_end : row >> marks->row_shift < marks->rows) &&
         column >> marks->column_shift < marks->columns;
}

INLINE void marks_set(const Marks *marks, const Work *work, int64_t row, int64_t column, bool marked) {
  if (!marks_contain(marks, work, row, column)) return;
  *marks_cell(marks, work, row, column) = marked;
  if (marked) *marks->any = 1;
}
