// Marks: how a split multiply tells the native one that follows it which results are still to be made.
#pragma once
#include "kernels/scheduler.h"

INLINE uint8_t *marks_cell(const Marks *marks, const Work *work, int64_t row, int64_t column) {
  return marks->cells + (work->slab * marks->rows + (row >> marks->row_shift)) * marks->columns +
         (column >> marks->column_shift);
}

INLINE bool marks_contain(const Marks *marks, int64_t row, int64_t column) {
  return row >> marks->row_shift < marks->rows && column >> marks->column_shift < marks->columns;
}

// Whether the element is marked. A triangle writes no cells below its diagonal.
INLINE bool marks_test(const Marks *marks, const Work *work, int64_t row, int64_t column) {
  return marks_contain(marks, row, column) && *marks_cell(marks, work, row, column);
}

INLINE void marks_set(const Marks *marks, const Work *work, int64_t row, int64_t column, bool marked) {
  if (!marks_contain(marks, row, column)) return;
  *marks_cell(marks, work, row, column) = marked;
  if (marked) *marks->any = 1;
}

// Whether any cell under the block's tile is marked. Cells are at least 16 x 16.
INLINE bool marks_touch_tile(const Marks *marks, const Work *work, int rows, int columns, bool triangle) {
  bool marked = false;
  ROLLED
  for (int i = thread_index(); i < rows / 16 * (columns / 16); i += block_threads()) {
    const int64_t row = work->row + i / (columns / 16) * 16, column = work->column + i % (columns / 16) * 16;
    marked |= (!triangle || row <= column) && marks_test(marks, work, row, column);
  }
  return block_any(marked);
}
