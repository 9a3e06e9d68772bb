// The Hopper kernel's multiply-add for every type but float8: what a warpgroup does with one stage.
//
// Tensor cores truncate as they add. Where that would show, they sum only a short run of stages, and
// ordinary additions keep the total.
#pragma once
#define SUMS_IN_RUNS (ARITHMETIC == ARITHMETIC_SPLIT)
#define INSTRUCTION_COLUMNS TILE_COLUMNS
#include "kernels/accumulators.h"
#include "kernels/instructions/warpgroup.h"

enum { INSTRUCTION_SUMS = INSTRUCTION_COLUMNS / 2 };

typedef struct {
  Accumulators sums;
  Real run[INSTRUCTION_SUMS];  // Split: the current run's products of high halves,
  Real low[INSTRUCTION_SUMS];  // and all those of a high half and a low one, 2^11 too large.
} MultiplyAdd;

// A stage is four steps of 32 bytes along the depth, or of 16 rows where the lines are contiguous.
INLINE void multiply_step(Real *sums, uint64_t a, int a_step, uint64_t b, int b_step, int keep) {
  warpgroup_multiply(sums, warpgroup_advance(a, a_step * (A_DEPTH_MAJOR ? 32 : 16 * SWIZZLE_BYTES)),
                     warpgroup_advance(b, b_step * (B_DEPTH_MAJOR ? 32 : 16 * SWIZZLE_BYTES)), keep);
}

// Before a block's first tile, and after its last.
INLINE void multiply_add_open(void) {}
INLINE void multiply_add_close(void) {}

INLINE void multiply_add_begin(MultiplyAdd *state) {
  // The first multiply ignores the sums, but before 12.9 ptxas makes every wgmma synchronous if they are
  // unset.
#if __CUDACC_VER_MAJOR__ == 12 && __CUDACC_VER_MINOR__ < 9
  accumulators_clear(&state->sums);
#endif
  if (!SUMS_IN_RUNS) return;
  accumulators_clear(&state->sums);
  // The first multiply ignores these, but left unset they would hold their registers through the epilogue.
  UNROLL (i, INSTRUCTION_SUMS) state->run[i] = state->low[i] = 0;
}

// Starts on one stage. `in_run` and `in_tile` count the stages before it.
INLINE void multiply_add_start(MultiplyAdd *state, const char *a_tile, const char *b_tile, int in_run,
                               int in_tile) {
  const uint64_t a = warpgroup_descriptor(a_tile), b = warpgroup_descriptor(b_tile);
  warpgroup_begin();
  if (ARITHMETIC == ARITHMETIC_SPLIT) {  // Steps 0 and 1 hold high halves, 2 and 3 their low ones.
    UNROLL (step, 2) multiply_step(state->run, a, step, b, step, in_run | step);
    UNROLL (step, 4) multiply_step(state->low, a, step, b, step ^ 2, in_tile | step);
  } else {
    UNROLL (step, 4) multiply_step(state->sums.planes[0][0], a, step, b, step, in_run | step);
  }
  warpgroup_commit();
}

// Follows the wait for a run's last stage.
INLINE void multiply_add_end_run(MultiplyAdd *state) {
  warpgroup_pin(SUMS_IN_RUNS ? state->run : state->sums.planes[0][0]);
  if (SUMS_IN_RUNS)
    UNROLL (i, INSTRUCTION_SUMS) state->sums.planes[0][0][i] += state->run[i];
}

INLINE void multiply_add_end(MultiplyAdd *state) {
#if ARITHMETIC == ARITHMETIC_SPLIT
  warpgroup_pin(state->low);
  UNROLL (i, INSTRUCTION_SUMS)
    state->sums.planes[0][0][i] = fmaf(state->low[i], 0x1p-11f, state->sums.planes[0][0][i]);
#else
  (void)state;
#endif
}
