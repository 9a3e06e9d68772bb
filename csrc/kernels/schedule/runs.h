// For kernels without tiles: a few lanes take a run of neighbours in a row.
#pragma once
#include "kernels/schedule/work.h"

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
