// Where groups begin and end. The previous kernel may have written that, so these come after the wait for it.
#pragma once
#include "kernels/schedule/work.h"

// Within the piece. The start of the group after the last is the end of them all.
INLINE int64_t cuts_start(const GroupCuts *cuts, int64_t group) {
  const int64_t start = cuts->starts[group];
  return start <= cuts->first ? 0 : MINIMUM(start - cuts->first, cuts->length);
}

// The group that holds a place of the piece, or `count` if it is past them all.
INLINE int64_t cuts_group_of(const GroupCuts *cuts, int64_t count, int64_t place) {
  int64_t low = 0, high = count;
  ROLLED
  while (low < high) {
    const int64_t middle = (low + high + 1) / 2;
    if (cuts->starts[middle] <= cuts->first + place)
      low = middle;
    else
      high = middle - 1;
  }
  return low;
}

// Opens a unit as grid.h does, with its row and column still in units.
INLINE Work cuts_open_unit(const ScheduleParameters *schedule, int64_t unit) {
  follow_previous_kernel();
  Work work;
  int64_t band = work_open(&work, schedule, unit);
  const int64_t place = divide(&band, &schedule->band_places), top = band * schedule->band_rows.divisor;
  const int64_t height = MINIMUM(schedule->band_rows.divisor, schedule->rows - top);
  work.column = place / height, work.row = top + place - work.column * height;
  return work;
}

// Puts a unit past the result's edge, where it loads and stores nothing.
INLINE void cuts_idle_unit(Work *work, const ScheduleParameters *schedule, int rows) {
  work->row = schedule->rows * rows, work->depth_begin = work->depth_end = 0;
}
