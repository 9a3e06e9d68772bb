// Groups of the depth, each with its own result: every tile of every group, over that group's stretch.
#pragma once
#include "kernels/groups/cuts.h"

INLINE Work schedule_work(const ScheduleParameters *schedule, int64_t unit, int rows, int columns) {
  Work work = cuts_open_unit(schedule, unit);
  work.row *= rows, work.column *= columns;
  work.depth_begin = schedule->cuts.starts[work.slab], work.depth_end = schedule->cuts.starts[work.slab + 1];
  if (work.depth_begin == work.depth_end) cuts_idle_unit(&work, schedule, rows);
  return work;
}

#define schedule_covers(row, column) true
