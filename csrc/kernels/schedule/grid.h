// Every tile, down each column of a band. Every other band runs backwards, to start on the columns last used.
#pragma once
#include "kernels/schedule/work.h"

INLINE Work schedule_work(const ScheduleParameters *schedule, int64_t unit, int rows, int columns) {
  Work work;
  int64_t band = work_open(&work, schedule, unit);
  if (schedule->places.divisor == 1) return work;  // A batch of small matrices has no time for arithmetic.
  int64_t column = divide(&band, &schedule->band_places);
  const int64_t top = band * schedule->band_rows.divisor;
  const bool last = top + schedule->band_rows.divisor > schedule->rows;
  work.row = (top + divide(&column, last ? &schedule->last_band_rows : &schedule->band_rows)) * rows;
  work.column = (band % 2 ? schedule->columns - 1 - column : column) * columns;
  return work;
}

#define schedule_covers(row, column) true
