// Groups of rows, each with its own b. Tiles stay where the grid has them, which keeps their loads aligned,
// and one is multiplied once for each group that it meets. Tile t and group g are row t + g of the units, a
// number that no other such pair has. Their sums go to those rows of the workspace, through the batch stride.
#pragma once
#include "kernels/groups/cuts.h"

INLINE Work schedule_work(const ScheduleParameters *schedule, int64_t unit, int rows, int columns) {
  const GroupCuts *cuts = &schedule->cuts;
  Work work = cuts_open_unit(schedule, unit);
  int64_t group = 0, high = schedule->batch.sizes[0] - 1;
  ROLLED
  while (group < high) {
    const int64_t middle = (group + high + 1) / 2;
    if (cuts_start(cuts, middle) / rows + middle <= work.row)
      group = middle;
    else
      high = middle - 1;
  }
  work.row = (work.row - group) * rows, work.column *= columns;
  work.batch.along[0] = work.out_batch.along[0] = group;
  const int64_t begin = cuts_start(cuts, group), end = cuts_start(cuts, group + 1);
  if (begin == end || end <= work.row) cuts_idle_unit(&work, schedule, rows);
  return work;
}

#define schedule_covers(row, column) true
