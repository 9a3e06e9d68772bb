// The Hopper kernel's multiply-add for float8, whose sums keep only about 14 bits in the tensor cores, and so
// leave them after every stage.
//
// A stage goes in sections of 64 columns: one is added to the total while the next is multiplied. So narrow
// an instruction would wait for shared memory if it read a there too, so a is in registers.
#pragma once
#define SUMS_IN_RUNS 1
#define RUN_STAGES 1
#define INSTRUCTION_COLUMNS 64
#include "kernels/instructions/barrier.h"
#include "kernels/instructions/warp_matrix.h"
#include "kernels/instructions/warpgroup.h"
#include "kernels/multiply_add/accumulators.h"

#if !NOTE_BYTES  // Else source/scaled.h has these.
#define SCALES_OUTLAST_STAGE true
#define scales_prepare(scales, column)
#define scales_add(scales, totals, sums, column) \
  UNROLL (i, SECTION_SUMS) (totals)[i] += (sums)[i]
#endif

enum {
  SECTIONS = TILE_COLUMNS / INSTRUCTION_COLUMNS,
  SECTION_SUMS = INSTRUCTION_COLUMNS / 2,
  // Left to themselves, two warpgroups fall into step, and both leave the tensor cores idle at the same time.
  TAKES_TURNS = TILE_ROWS == 128,
};

typedef struct {
  Accumulators sums;
  Real sections[2][SECTION_SUMS];
  uint32_t a[4][4];
#if NOTE_BYTES
  StageScales scales;
#endif
} MultiplyAddState;

INLINE int own_warpgroup(void) {
  return thread_index() / 128;
}

// Before a block's first tile, and after its last.
INLINE void multiply_add_open(void) {
  if (TAKES_TURNS && own_warpgroup() == 1) turn_give(0);
}
INLINE void multiply_add_close(void) {
  if (TAKES_TURNS && own_warpgroup() == 0) turn_await(0);
}

INLINE void multiply_add_pass(void) {
  if (TAKES_TURNS) turn_await(own_warpgroup()), turn_give(1 - own_warpgroup());
}

INLINE void multiply_add_begin(MultiplyAddState *state) {
  accumulators_clear(&state->sums);
  // The first multiply ignores these, but left unset they would hold their registers through the epilogue.
  UNROLL (i, SECTION_SUMS) state->sections[0][i] = state->sections[1][i] = 0;
}

INLINE void section_move_out(MultiplyAddState *state, int section) {
  Real *run = state->sections[section % 2];
  warpgroup_pin(run);
  Real *totals = state->sums.planes[0][0] + section * SECTION_SUMS;
  scales_add(&state->scales, totals, run, section * INSTRUCTION_COLUMNS);
}

// Leaves the stage's last section running.
INLINE void multiply_add_start(MultiplyAddState *state, const char *a_tile, const char *b_tile, int in_run,
                               int in_tile) {
  (void)in_run, (void)in_tile;
  const int lane = thread_index() % 32, row = thread_index() / 32 % 4 * 16 + lane % 16;
  UNROLL (step, 4)
    matrices_load(state->a[step], a_tile + row * SWIZZLE_BYTES + (step * 32 + lane / 16 * 16 ^ row % 8 * 16),
                  false);
  const uint64_t b = warpgroup_descriptor(b_tile);
  if (TAKES_TURNS) turn_await(own_warpgroup());
  UNROLL (section, SECTIONS) {
    warpgroup_begin();
    UNROLL (step, 4)
      warpgroup_multiply_held(state->sections[section % 2], state->a[step],
                              warpgroup_advance(b, section * INSTRUCTION_COLUMNS * SWIZZLE_BYTES + step * 32),
                              step);
    warpgroup_commit();
    if (TAKES_TURNS && section == SECTIONS - 1) turn_give(1 - own_warpgroup());
    if (section == 0) continue;
    scales_prepare(&state->scales, (section - 1) * INSTRUCTION_COLUMNS);
    WARPGROUP_WAIT(1);
    section_move_out(state, section - 1);
  }
  scales_prepare(&state->scales, TILE_COLUMNS - INSTRUCTION_COLUMNS);
  if (SCALES_OUTLAST_STAGE) return;
  WARPGROUP_WAIT(0);
  section_move_out(state, SECTIONS - 1);
}

// Follows the wait for a run's last stage.
INLINE void multiply_add_end_run(MultiplyAddState *state) {
  if (SCALES_OUTLAST_STAGE) section_move_out(state, SECTIONS - 1);
}

#define multiply_add_end(state) (void)0
