// The steps in which each thread takes a run of a row: pack and finish.
#pragma once
#include "cuda/plan/plan.h"

enum { RUN_THREADS = 256 };

// Sizes the launch for 2^lane_shift threads a run.
RunGrid run_grid(Step *step, const Batch *batch, int64_t rows, int64_t row_runs, int64_t parts,
                 int lane_shift);

// Leaves a kernel that loops over its grid's blocks at most so many for each multiprocessor.
void run_limit_blocks(Step *step, const Hardware *hardware, int most);

// The time of `threads` threads that each wait for `rounds` rounds of loads, when a warp of them occupies
// its multiprocessor for `warp_cycles`, and all move `bytes` to or from memory.
double run_seconds(const Hardware *hardware, double threads, double rounds, double warp_cycles, double bytes);

void add_pack_step(Plan *plan, const MatrixView *to, const MatrixView *from, const Batch *batch);

// Finishes the problem from `parts` partial sums, each `part_stride` bytes after the one before.
void add_finish_step(Plan *plan, const Problem *problem, const MatrixView *sums, int64_t parts,
                     int64_t part_stride);
