// Groups of lines, each with its own matrix of the other operand. A group is cut into strips from where it
// begins, and its strips make bands, as the rows of schedule/grid.h do. The starts kernel has listed them.
//
// A guard's fallback has smaller tiles than the strips were made for, and takes each in several layers.
#pragma once
#include "kernels/schedule/work.h"

INLINE Work schedule_work(const ScheduleParameters *schedule, int64_t unit, int rows, int columns) {
  const GroupCuts *cuts = &schedule->cuts;
  const int lines = CUT == CUT_ROWS ? rows : columns;
  int64_t index = unit;
  const int64_t in_strip = divide(&index, &schedule->band_places);
  const GroupStrip strip = cuts->strips[index];
  const int64_t in_band = (index - strip.band) * schedule->band_places.divisor + in_strip;
  int64_t part = in_band / strip.band_height;
  const int64_t down = strip.band - strip.first + in_band - part * strip.band_height,
                top = strip.begin + down * cuts->strip_lines;
  const int64_t line = top + divide(&part, &schedule->band_rows) * lines;
  const int64_t across = divide(&part, &schedule->places);

  Work work;
  work_choose_slab(&work, strip.group * schedule->parts.divisor + part, &schedule->batch, &schedule->parts,
                   schedule->depth, schedule->part_depth);
  work.out_batch.along[0] = part;  // The groups share their result.
  work.row = CUT == CUT_ROWS ? line : across * rows, work.column = CUT == CUT_ROWS ? across * columns : line;
  work.group_begin = strip.begin, work.group_end = MINIMUM(strip.end, top + cuts->strip_lines);
  return work;
}

#define schedule_covers(row, column) true
