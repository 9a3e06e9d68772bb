// For kernels without tiles: a few lanes take a run of neighbours in a row.
#pragma once
#include "kernels/schedule/work.h"

INLINE int run_lanes(const RunGrid *grid) {
  return 1 << grid->lane_shift;
}
INLINE int run_lane(const RunGrid *grid) {
  return thread_index() & (run_lanes(grid) - 1);
}

// For a kernel that may be launched with fewer blocks than its grid has.
#define FOR_RUN_BLOCKS(block, grid)    \
  ROLLED                               \
  for (uint32_t block = block_index(); \
       (int64_t)block * block_threads() < (grid)->runs << (grid)->lane_shift; block += block_count())

// Finds this thread's run of `length` columns in a block of the grid, and tells whether it has one.
INLINE bool schedule_run_in(Work *work, const RunGrid *grid, int64_t block, int length, int64_t depth,
                            int64_t part_depth) {
  int64_t index = (block * block_threads() + thread_index()) >> grid->lane_shift;
  const bool present = index < grid->runs;
  if (!present) index = 0;
  work->column = divide(&index, &grid->row_runs) * length;
  work->row = divide(&index, &grid->rows);
  work_choose_slab(work, index, &grid->batch, &grid->parts, depth, part_depth);
  work_pin(work);
  return present;
}

INLINE bool schedule_run(Work *work, const RunGrid *grid, int length, int64_t depth, int64_t part_depth) {
  return schedule_run_in(work, grid, block_index(), length, depth, part_depth);
}
