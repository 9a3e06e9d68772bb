// Groups of the depth, each with its own result: the grid's tiles, over that group's stretch, which is cut
// evenly if there are several parts. The split has laid each group out by itself.
#pragma once
#define schedule_work grid_work
#include "kernels/schedule/grid.h"
#undef schedule_work
#include "kernels/emulation/split_parameters.h"

INLINE Work schedule_work(const ScheduleParameters *schedule, int64_t unit, int rows, int columns) {
  Work work = grid_work(schedule, unit, rows, columns);
  const int64_t group = work.batch.along[0], part = work.slab - group * schedule->parts.divisor;
  if (ARITHMETIC == ARITHMETIC_SPLIT) {
    work.depth_begin = group_halves_start(schedule->cuts.starts, group, COLUMN_SPREAD);
    work.depth_end = work.depth_begin + group_halves_count(schedule->cuts.starts, group, COLUMN_SPREAD);
    return work;
  }
  const int64_t begin = schedule->cuts.starts[group], end = schedule->cuts.starts[group + 1];
  int64_t each = end - begin + schedule->parts.divisor - 1;
  (void)divide(&each, &schedule->parts);
  each = ROUND_UP(each, PART_GRANULE);
  work.depth_begin = MINIMUM(begin + part * each, end);
  work.depth_end = work.group_end = MINIMUM(work.depth_begin + each, end);
  return work;
}
