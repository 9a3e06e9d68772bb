// The original operands, for just the results that source/split.h left unwritten and marked.
#pragma once
#include "kernels/emulation/split_marks.h"
#include "kernels/source/dense.h"

INLINE bool source_has(const MultiplyParameters *parameters, const Work *work, int64_t row, int64_t column) {
  const Marks *marks = &guard_of(parameters)->marks;
  return marks_contain(marks, work, row, column) && *marks_cell(marks, work, row, column);
}

// The whole block asks. Cells are at least 16 x 16, and only those that the schedule covers were written.
INLINE bool source_has_tile(const MultiplyParameters *parameters, const Work *work) {
  enum { ACROSS = TILE_COLUMNS / 16 };
  bool marked = false;
  ROLLED
  for (int i = thread_index(); i < TILE_ROWS / 16 * ACROSS; i += block_threads()) {
    const int64_t row = work->row + i / ACROSS * 16, column = work->column + i % ACROSS * 16;
    marked |= schedule_covers(row, column) && source_has(parameters, work, row, column);
  }
  return block_any(marked);
}
