// Prefetching a block a few cache lines at a time. A burst would stall the multiply-adds until it arrived.
#pragma once
#include "core/matrix_view.h"

enum { CACHE_LINE = 64 };

// The block is seen as runs of contiguous bytes.
typedef struct {
  const char *run;
  int64_t offset, run_bytes, run_stride;
  int64_t turns, lines_per_turn;
} Prefetcher;

// Spreads `block` over `turns` turns. What is contiguous along neither axis is left to the hardware.
INLINE Prefetcher prefetcher_for(const MatrixView *block, int64_t turns) {
  enum { MOST_LINES_PER_TURN = 12 };  // About as many misses as a core can have in flight.
  const int bytes = TYPE_BYTES(block->type);
  const MatrixView runs = block->column_stride == bytes ? *block : matrix_transpose(block);
  if (runs.column_stride != bytes || runs.rows == 0 || runs.columns == 0) return (Prefetcher){0};
  const int64_t run_bytes = runs.columns * bytes + (int64_t)((uintptr_t)runs.data % CACHE_LINE);
  const int64_t lines = runs.rows * DIVIDE_UP(run_bytes, CACHE_LINE);
  const int64_t lines_per_turn = MINIMUM(DIVIDE_UP(lines, turns), MOST_LINES_PER_TURN);
  return (Prefetcher){runs.data,     0, run_bytes, runs.row_stride, DIVIDE_UP(lines, lines_per_turn),
                      lines_per_turn};
}

// Into the second-level cache.
INLINE void prefetch_line(const char *address) {
  __builtin_prefetch(address, 0, 2);
}

INLINE void prefetcher_take_turn(Prefetcher *prefetcher) {
  if (prefetcher->turns == 0) return;
  prefetcher->turns--;
  int64_t offset = prefetcher->offset;
  const char *run = prefetcher->run;
  for (int64_t i = prefetcher->lines_per_turn; i > 0; i--) {
    prefetch_line(run + offset);
    offset += CACHE_LINE;
    if (offset >= prefetcher->run_bytes) offset = 0, run += prefetcher->run_stride;
  }
  prefetcher->offset = offset, prefetcher->run = run;
}
