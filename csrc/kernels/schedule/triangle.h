// The upper triangle of symmetric sums, in bands from the diagonal to the right. sink/mirror.h makes the
// rest.
#pragma once
#include "kernels/schedule/work.h"

INLINE void find_square(Work *work, const ScheduleParameters *schedule, int64_t square) {
  int64_t top = 0, rows = 0, corner = 0;
  ROLLED
  for (;; top += rows) {
    rows = MINIMUM(schedule->band_rows.divisor, schedule->rows - top);
    corner = rows * (rows + 1) / 2;
    const int64_t squares = corner + rows * (schedule->columns - top - rows);
    if (square < squares) break;
    square -= squares;
  }
  if (square < corner) {
    ROLLED
    for (work->column = top; square > work->column - top; work->column++) square -= work->column - top + 1;
    work->row = top + square;
  } else {
    square -= corner;
    work->row = top + divide(&square, rows < schedule->band_rows.divisor ? &schedule->last_band_rows
                                                                         : &schedule->band_rows);
    work->column = top + rows + square;
  }
}

// Units make up squares, so one of their sides divides the other.
INLINE Work schedule_work(const ScheduleParameters *schedule, int64_t unit, int rows, int columns) {
  Work work;
  const int64_t place = work_open(&work, schedule, unit);
  if (schedule->places.divisor == 1) return work;
  const int side = MAXIMUM(rows, columns), units = side / MINIMUM(rows, columns),
            within = (int)(place % units);
  find_square(&work, schedule, place / units);
  work.row = work.row * side + (rows < side ? within * rows : 0);
  work.column = work.column * side + (columns < side ? within * columns : 0);
  return work;
}

#define schedule_covers(row, column) ((row) <= (column))
