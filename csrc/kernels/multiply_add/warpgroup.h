// The multiply-adds of the Hopper kernel: what a warpgroup does with one stage.
//
// Tensor cores truncate as they add. Where that would show, they sum only a short run of stages, and
// ordinary additions keep the total.
#pragma once
#include "kernels/accumulators.h"

#define SUMS_IN_RUNS (ARITHMETIC == ARITHMETIC_FLOAT8 || ARITHMETIC == ARITHMETIC_SPLIT)

// A wide tile has no registers for a second set of sums, so it takes half of its columns at a time.
#if SUMS_IN_RUNS && TILE_COLUMNS == 256
#define INSTRUCTION_COLUMNS 128
#else
#define INSTRUCTION_COLUMNS TILE_COLUMNS
#endif
#include "kernels/instructions/warpgroup.h"

enum { INSTRUCTION_SUMS = INSTRUCTION_COLUMNS / 2, SECTIONS = TILE_COLUMNS / INSTRUCTION_COLUMNS };

typedef struct {
  Accumulators sums;
  Real run[INSTRUCTION_SUMS];  // The current run's sums.
  Real low[INSTRUCTION_SUMS];  // Split: the products of a high half and a low one, 2^11 too large.
} MultiplyAdd;

// A stage is four steps of 32 bytes along the depth, or of 16 rows where the lines are contiguous.
INLINE void multiply_step(Real *sums, uint64_t a, int a_step, uint64_t b, int b_step, int keep) {
  warpgroup_multiply(sums, warpgroup_advance(a, a_step * (A_DEPTH_MAJOR ? 32 : 16 * SWIZZLE_BYTES)),
                     warpgroup_advance(b, b_step * (B_DEPTH_MAJOR ? 32 : 16 * SWIZZLE_BYTES)), keep);
}

INLINE void run_move_out(MultiplyAdd *state, int section) {
  warpgroup_pin(state->run);
  UNROLL (i, INSTRUCTION_SUMS) state->sums.planes[0][0][section * INSTRUCTION_SUMS + i] += state->run[i];
}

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
  UNROLL (section, SECTIONS) {
    if (section > 0) {
      WARPGROUP_WAIT(0);
      run_move_out(state, section - 1);
    }
    warpgroup_begin();
    if (ARITHMETIC == ARITHMETIC_SPLIT) {  // Steps 0 and 1 hold high halves, 2 and 3 their low ones.
      UNROLL (step, 2) multiply_step(state->run, a, step, b, step, in_run | step);
      UNROLL (step, 4) multiply_step(state->low, a, step, b, step ^ 2, in_tile | step);
    } else {
      const uint64_t columns = warpgroup_advance(b, section * INSTRUCTION_COLUMNS * SWIZZLE_BYTES);
      UNROLL (step, 4)
        multiply_step(SUMS_IN_RUNS ? state->run : state->sums.planes[0][0], a, step, columns, step,
                      in_run | step);
    }
    warpgroup_commit();
  }
}

// Follows the wait for a run's last stage.
INLINE void multiply_add_end_run(MultiplyAdd *state) {
  if (SUMS_IN_RUNS)
    run_move_out(state, SECTIONS - 1);
  else
    warpgroup_pin(state->sums.planes[0][0]);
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
