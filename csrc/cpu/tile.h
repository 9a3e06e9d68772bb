// The main loop: one worker's share of a product.
#pragma once
#include <stdatomic.h>

#include "core/monitor.h"
#include "cpu/epilogue.h"
#include "cpu/plan.h"

// What the workers of a long call tell its caller, and the caller them.
typedef struct {
  const Monitor *monitor;
  double next_poll;
  int64_t total;
  _Atomic int64_t done;  // In multiply-adds.
  _Atomic Status status;
} WorkDone;

typedef struct {
  const Problem *problem;
  const CpuPlan *plan;
  char *partial_sums;  // Slices x batch x m x n, when k is sliced.
  char *scratch;
  char *expanded;          // Of plan_expanded_bytes, when a factor is quantised.
  WorkDone *progress;      // NULL unless the call is long.
  const Folding *folding;  // NULL unless the sums are reduced.
  bool is_caller;
} Worker;

typedef struct {
  Origin origin;
  int64_t rows, columns;
  int64_t matrix_index, slice;
} CpuTile;

// Sums the tile over its slice of k. Unless k is sliced, finishes it too.
Status tile_multiply(const Worker *worker, const CpuTile *tile);

// Finishes a tile from sums made earlier: the slices', the problem's own, or none.
void tile_finish(const Worker *worker, const CpuTile *tile);

// A sweep is the tiles that share some of a tally's Partials, and so are made in order, by one worker. This
// multiplies them, or with `finishing` takes their sums as tile_finish does.
Status tile_sweep(const Worker *worker, const CpuTile *sweep, bool finishing);

// Counts work done, polls the monitor when that is due, and says whether to go on.
Status progress_report(const Worker *worker, int64_t multiply_adds);

// stack.c is the main loop for batches of small matrices. This sets the strides of axes of size 1, so that
// vectors stack too.
void stack_align(Problem *problem, const CpuPlan *plan);

// The most matrices in a stack, or 0 if this problem's cannot be stacked.
int64_t stack_limit(const Problem *problem, const CpuPlan *plan);

void stack_multiply(const Problem *problem, const CpuPlan *plan, BatchCoordinate first, int64_t count,
                    char *scratch);

// scheduler.c deals the tiles out to threads. `problem` is already transposed, if the plan says so.
Status schedule_and_run(const Problem *problem, const CpuPlan *plan, const Monitor *monitor);

// The same for a reduction, in sweeps of this size.
Status schedule_and_fold(const Problem *problem, const CpuPlan *plan, const Folding *folding, int64_t rows,
                         int64_t columns, const Monitor *monitor);
