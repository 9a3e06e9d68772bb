// The Hopper kernel's multiply-add for float8, whose sums keep only about 14 bits in the tensor cores, and so
// leave them after every stage.
//
// A stage goes in sections of 128 columns. While one warpgroup adds a section to its totals, the other's is
// multiplied.
#pragma once
#define SUMS_IN_RUNS 0
#define SUMS_EACH_STAGE 1
#if TILE_COLUMNS < 128
#define INSTRUCTION_COLUMNS TILE_COLUMNS
#else
#define INSTRUCTION_COLUMNS 128
#endif
#include "kernels/instructions/warpgroup.h"
#include "kernels/multiply_add/accumulators.h"

enum {
  SECTIONS = TILE_COLUMNS / INSTRUCTION_COLUMNS,
  SECTION_SUMS = INSTRUCTION_COLUMNS / 2,
};

#if !NOTE_BYTES  // Else source/scaled.h has these.
#define SCALES_OUTLAST_STAGE true
#define scales_clear(scales) (void)0
#define scales_prepare(scales, column) (void)0
#define scales_add(scales, totals, sums, count, column) \
  UNROLL (i, count) (totals)[i] += (sums)[i]
#endif

typedef struct {
  Accumulators sums;
  Real section[SECTION_SUMS];
#if NOTE_BYTES
  StageScales scales;
#endif
} MultiplyAddState;

// Before the first stage, a section of zeros is moved out.
INLINE void multiply_add_begin(MultiplyAddState *state) {
  accumulators_clear(&state->sums);
  UNROLL (i, SECTION_SUMS) state->section[i] = 0;
  scales_clear(&state->scales);
}

INLINE void section_move_out(MultiplyAddState *state, int section) {
  const int column = section * INSTRUCTION_COLUMNS;
  warpgroup_pin(state->section);
  scales_add(&state->scales, state->sums.planes[0][0] + column / 2, state->section, SECTION_SUMS, column);
}

// Leaves the stage's last section running, unless that needs the stage's notes.
INLINE void multiply_add_start(MultiplyAddState *state, const char *a_tile, const char *b_tile, int in_run,
                               int in_tile) {
  (void)in_run, (void)in_tile;
  const uint64_t a = warpgroup_descriptor(a_tile), b = warpgroup_descriptor(b_tile);
  UNROLL (section, SECTIONS) {
    const int column = section * INSTRUCTION_COLUMNS;
    warpgroup_begin();
    UNROLL (step, 4)
      warpgroup_multiply(state->section, warpgroup_advance(a, step * 32),
                         warpgroup_advance(b, column * SWIZZLE_BYTES + step * 32), step);
    warpgroup_commit();
    scales_prepare(&state->scales, column);
    if (section == SECTIONS - 1 && SCALES_OUTLAST_STAGE) break;
    WARPGROUP_WAIT(0);
    section_move_out(state, section);
  }
}

// Follows the wait for each stage.
INLINE void multiply_add_end_run(MultiplyAddState *state) {
  if (SCALES_OUTLAST_STAGE) section_move_out(state, SECTIONS - 1);
}

#define multiply_add_end(state) (void)0
