// The multiply-add of wgmma for split operands. A stage has two steps of high halves, then their low ones.
#pragma once
#define SUMS_IN_RUNS 1
#define INSTRUCTION_COLUMNS TILE_COLUMNS
#include "kernels/instructions/warpgroup.h"
#include "kernels/multiply_add/accumulators.h"

typedef struct {
  Accumulators sums;
  Real run[TILE_COLUMNS / 2];  // The current run's products of high halves,
  Real low[TILE_COLUMNS / 2];  // and all those of a high half and a low one, 2^11 too large.
} MultiplyAddState;

INLINE void multiply_add_begin(MultiplyAddState *state) {
  accumulators_clear(&state->sums);
  // The first multiply ignores these, but left unset they would hold their registers through the epilogue.
  UNROLL (i, TILE_COLUMNS / 2) state->run[i] = state->low[i] = 0;
}

INLINE void multiply_add_start(MultiplyAddState *state, const char *a_tile, const char *b_tile, int in_run,
                               int in_tile) {
  const uint64_t a = warpgroup_descriptor(a_tile), b = warpgroup_descriptor(b_tile);
  warpgroup_begin();
  UNROLL (step, 2)
    warpgroup_multiply(state->run, warpgroup_advance(a, step * 32), warpgroup_advance(b, step * 32),
                       in_run | step);
  if (SWEEPS) warpgroup_commit();  // So that they can be waited for alone.
  UNROLL (step, 4)
    warpgroup_multiply(state->low, warpgroup_advance(a, step * 32), warpgroup_advance(b, (step ^ 2) * 32),
                       in_tile | step);
  warpgroup_commit();
}

INLINE void multiply_add_end_run(MultiplyAddState *state) {
  warpgroup_pin(state->run);
  UNROLL (i, TILE_COLUMNS / 2) state->sums.planes[0][0][i] += state->run[i];
}

INLINE void multiply_add_end(MultiplyAddState *state) {
  warpgroup_pin(state->low);
  UNROLL (i, TILE_COLUMNS / 2)
    state->sums.planes[0][0][i] = fmaf(state->low[i], 0x1p-11f, state->sums.planes[0][0][i]);
}
