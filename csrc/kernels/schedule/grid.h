// Every tile, down each column of a band. Every other band runs backwards, to start on the columns last used.
#pragma once
#include "kernels/schedule/work.h"

// A block that starts late has nothing to hide this arithmetic behind, so it is as narrow as may be.
#if ONE_SLAB
typedef int Ordinal;

INLINE Ordinal divide_place(Ordinal *place, const Divisor *by) {
  const uint32_t whole = *place, multiplier = (uint32_t)(by->multiplier >> 32) + 1;
  *place = (Ordinal)((uint32_t)((uint64_t)(2 * whole) * multiplier >> 32) >> by->shift);
  return (Ordinal)whole - *place * (Ordinal)by->divisor;
}
#else
typedef int64_t Ordinal;
#define divide_place divide
#endif

INLINE Work schedule_work(const ScheduleParameters *schedule, int64_t unit, int rows, int columns) {
  Work work;
  Ordinal band = (Ordinal)work_open(&work, schedule, unit);
  if (!ONE_SLAB && schedule->places.divisor == 1)
    return work;  // A batch of small matrices has no time for arithmetic.
  Ordinal column = divide_place(&band, &schedule->band_places);
  const Ordinal height = (Ordinal)schedule->band_rows.divisor, top = band * height;
  const bool last = top + height > (Ordinal)schedule->rows;
  work.row =
      (int64_t)(top + divide_place(&column, last ? &schedule->last_band_rows : &schedule->band_rows)) * rows;
  work.column = (int64_t)(band % 2 ? (Ordinal)schedule->columns - 1 - column : column) * columns;
  return work;
}

#define schedule_covers(row, column) true
