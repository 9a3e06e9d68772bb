// The multiply-add of wgmma for 8-bit integers, 16-bit floats and TF32: what a warpgroup does with one stage.
//
// Tensor cores truncate as they add. Where that would show, a multiply-add has SUMS_IN_RUNS: they sum only a
// short run of stages, and ordinary additions keep the total.
#pragma once
#define SUMS_IN_RUNS 0
#define INSTRUCTION_COLUMNS TILE_COLUMNS
#include "kernels/instructions/warpgroup.h"
#include "kernels/multiply_add/accumulators.h"

typedef struct {
  Accumulators sums;
} MultiplyAddState;

// The first multiply ignores the sums, but before 12.9 ptxas makes every wgmma synchronous if they are unset.
INLINE void multiply_add_begin(MultiplyAddState *state) {
#if __CUDACC_VER_MAJOR__ == 12 && __CUDACC_VER_MINOR__ < 9
  accumulators_clear(&state->sums);
#endif
  (void)state;
}

// Starts on one stage, in four steps: of 32 bytes along the depth, or of 16 rows where lines are contiguous.
// `in_run` and `in_tile` count the stages before it.
INLINE void multiply_add_start(MultiplyAddState *state, const char *a_tile, const char *b_tile, int in_run,
                               int in_tile) {
  enum { A_STEP = A_DEPTH_MAJOR ? 32 : 16 * SWIZZLE_BYTES, B_STEP = B_DEPTH_MAJOR ? 32 : 16 * SWIZZLE_BYTES };
  (void)in_tile;
  const uint64_t a = warpgroup_descriptor(a_tile), b = warpgroup_descriptor(b_tile);
  warpgroup_begin();
  UNROLL (step, 4)
    warpgroup_multiply(state->sums.planes[0][0], warpgroup_advance(a, step * A_STEP),
                       warpgroup_advance(b, step * B_STEP), in_run | step);
  warpgroup_commit();
}

// Follows the wait for a run's last stage.
#define multiply_add_end_run(state) warpgroup_pin((state)->sums.planes[0][0])
#define multiply_add_end(state) (void)0
