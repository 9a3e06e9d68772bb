// The scheduler: which tile or run of the result, and which part of the depth, comes next.
#pragma once
#include "kernels/instructions/thread.h"
#include "kernels/parameters.h"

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
  int64_t slab;               // Counts the parts of every matrix.
  BatchCoordinate out_batch;  // Partial sums go to a matrix for each slab.
} Work;

// Keeps the arithmetic that found the work ahead of a wait for the previous kernel, where it costs nothing.
INLINE void work_pin(Work *work) {
  work->row = disguised(work->row), work->column = disguised(work->column);
}

INLINE void work_choose_slab(Work *work, int64_t slab, const Batch *batch, const Divisor *parts,
                             int64_t depth, int64_t part_depth) {
  const BatchCoordinate partial = {{slab, 0, 0}};
  work->slab = slab;
  work->depth_begin = parts->divisor > 1 ? divide(&slab, parts) * part_depth : 0;
  work->depth_end = MINIMUM(work->depth_begin + part_depth, depth);
  work->batch = batch_coordinate(batch, slab);
  work->out_batch = parts->divisor > 1 ? partial : work->batch;
}

// Down each column of a band; every other band runs backwards, to start on the columns last used.
INLINE void place_in_rectangle(Work *work, const Schedule *schedule, int64_t place) {
  int64_t band = place, column = divide(&band, &schedule->band_places);
  const int64_t top = band * schedule->band_rows.divisor;
  const bool last = top + schedule->band_rows.divisor > schedule->rows;
  work->row = top + divide(&column, last ? &schedule->last_band_rows : &schedule->band_rows);
  work->column = band % 2 ? schedule->columns - 1 - column : column;
}

// The same bands, from the diagonal to the right.
INLINE void place_in_triangle(Work *work, const Schedule *schedule, int64_t place) {
  int64_t top = 0, rows = 0, corner = 0;
  ROLLED
  for (;; top += rows) {
    rows = MINIMUM(schedule->band_rows.divisor, schedule->rows - top);
    corner = rows * (rows + 1) / 2;
    const int64_t places = corner + rows * (schedule->columns - top - rows);
    if (place < places) break;
    place -= places;
  }
  if (place < corner) {
    ROLLED
    for (work->column = top; place > work->column - top; work->column++) place -= work->column - top + 1;
    work->row = top + place;
  } else {
    place -= corner;
    work->row = top + divide(&place, rows < schedule->band_rows.divisor ? &schedule->last_band_rows
                                                                        : &schedule->band_rows);
    work->column = top + rows + place;
  }
}

// A unit is `rows` by `columns`. A triangle is made of squares, so there one must divide the other.
INLINE Work schedule_unit(const Schedule *schedule, int64_t unit, int rows, int columns, bool triangle) {
  Work work;
  const int64_t place = schedule->places.divisor > 1 ? divide(&unit, &schedule->places) : 0;
  work_choose_slab(&work, unit, &schedule->batch, &schedule->parts, schedule->depth, schedule->part_depth);
  if (schedule->places.divisor == 1) {  // A batch of small matrices has no time for arithmetic.
    work.row = work.column = 0;
  } else if (triangle) {
    const int side = MAXIMUM(rows, columns), units = side / MINIMUM(rows, columns),
              within = (int)(place % units);
    place_in_triangle(&work, schedule, place / units);
    work.row = work.row * side + (rows < side ? within * rows : 0);
    work.column = work.column * side + (columns < side ? within * columns : 0);
  } else {
    place_in_rectangle(&work, schedule, place);
    work.row *= rows, work.column *= columns;
  }
  return work;
}

INLINE int run_lanes(const RunGrid *grid) {
  return 1 << grid->lane_shift;
}
INLINE int run_lane(const RunGrid *grid) {
  return thread_index() & (run_lanes(grid) - 1);
}

// Finds this thread's run of `length` columns, and tells whether it has one.
INLINE bool schedule_run(Work *work, const RunGrid *grid, int length, int64_t depth, int64_t part_depth) {
  int64_t index = ((int64_t)block_index() * block_threads() + thread_index()) >> grid->lane_shift;
  const bool present = index < grid->runs;
  if (!present) index = 0;
  work->column = divide(&index, &grid->row_runs) * length;
  work->row = divide(&index, &grid->rows);
  work_choose_slab(work, index, &grid->batch, &grid->parts, depth, part_depth);
  work_pin(work);
  return present;
}
