// What every schedule hands out, and their common cut of the depth into parts.
//
// A schedule says which tile, and which part of the depth, comes next. Each has these verbs:
//   schedule_work    The work of a unit, which is `rows` by `columns`.
//   schedule_covers  Whether an element of a unit is among those to be made.
// One whose blocks share a tile's depth has more, which loops/producer.h lists.
//
// Macros: CUT, in the schedules of groups; ONE_SLAB, for one matrix, its whole depth, and units that fit 31
// bits.
#pragma once
#include "kernels/instructions/thread.h"
#include "kernels/parameters.h"

#ifndef CUT
#define CUT CUT_NOTHING
#endif
#ifndef ONE_SLAB
#define ONE_SLAB 0
#endif

// Divides `*index`, which must not be negative, in place, and returns the remainder.
INLINE int64_t divide(int64_t *index, const Divisor *by) {
  const int64_t whole = *index;
  *index = (int64_t)(multiply_high(2 * (uint64_t)whole, by->multiplier) >> by->shift);
  return whole - *index * by->divisor;
}

typedef struct {
  int64_t row, column;  // Of its first element.
  int64_t depth_begin, depth_end;
  BatchCoordinate batch;
  int64_t slab;                    // Counts the parts of every matrix.
  BatchCoordinate out_batch;       // Partial sums go to a matrix for each slab.
  int64_t group_begin, group_end;  // Along the axis that groups cut, if any. Nothing past the end is touched.
} Work;

// Where the work must stop along an axis of this size, which is named as a CUT.
INLINE int64_t work_end(const Work *work, int axis, int64_t size) {
  return CUT == axis ? work->group_end : size;
}

// Turns a box's coordinates into those of a clipped map, whose rows then end with the work's group.
INLINE void work_clip(int at[5], const Work *work) {
  at[1] += CLIPPED_ROWS - (int)work->group_end, at[3] = (int)work->group_end, at[4] = CLIPPED_ROWS;
}

// With groups, this comes before any other verb, which may then read what the starts kernel has left.
INLINE int64_t schedule_units(const ScheduleParameters *schedule) {
  if (CUT) follow_previous_kernel();
  if (!CUTS_LINES(CUT)) return schedule->units;
  return schedule->cuts.starts[schedule->cuts.count + 1] * schedule->band_places.divisor;
}

// Keeps the arithmetic that found the work ahead of a wait for the previous kernel, where it costs nothing.
INLINE void work_pin(Work *work) {
  work->row = disguised(work->row), work->column = disguised(work->column);
}

// Slabs are the parts of the depth of each matrix in turn.
INLINE void work_choose_slab(Work *work, int64_t slab, const Batch *batch, const Divisor *parts,
                             int64_t depth, int64_t part_depth) {
  const BatchCoordinate partial = {{slab, 0, 0}};
  work->slab = slab;
  work->depth_begin = parts->divisor > 1 ? divide(&slab, parts) * part_depth : 0;
  work->depth_end = MINIMUM(work->depth_begin + part_depth, depth);
  work->batch = batch_coordinate(batch, slab);
  work->out_batch = parts->divisor > 1 ? partial : work->batch;
}

// Sets the unit's slab, and gives the number of its place in the result.
INLINE int64_t work_open(Work *work, const ScheduleParameters *schedule, int64_t unit) {
  if (ONE_SLAB) {
    const Work whole = {0, 0, 0, schedule->depth, {{0, 0, 0}}, 0, {{0, 0, 0}}, 0, 0};
    *work = whole;
    return unit;
  }
  const int64_t place = schedule->places.divisor > 1 ? divide(&unit, &schedule->places) : 0;
  work_choose_slab(work, unit, &schedule->batch, &schedule->parts, schedule->depth, schedule->part_depth);
  work->row = work->column = 0;
  return place;
}
