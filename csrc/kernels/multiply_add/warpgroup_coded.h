// The multiply-add of wgmma for the coded source. A stage goes in sections: one is decoded into registers
// while the one before it is multiplied from others.
#pragma once
#define SUMS_IN_RUNS 0
#define HAS_SECTIONS 1
#define INSTRUCTION_COLUMNS TILE_COLUMNS
#include "kernels/instructions/warpgroup.h"
#include "kernels/loops/stage_ring.h"
#include "kernels/source/coded.h"

enum {
  // Powers of two end each section with a branch, which nothing overlaps.
  DEEPEST_SECTION = RESIDENTS > 1                     ? 32
  : DECODING == DECODING_POWERS && TILE_COLUMNS <= 32 ? 128
                                                      : 64,
  SECTION_DEPTH = MINIMUM(MINIMUM(TILE_DEPTH / 2, SCALES_SUMS ? SPAN : TILE_DEPTH), DEEPEST_SECTION),
  SECTIONS = TILE_DEPTH / SECTION_DEPTH,
  SECTION_STEPS = SECTION_DEPTH / STEP_DEPTH,
  SECTION_WORDS = SECTION_STEPS * STEP_WORDS,
  LAST_TURN = (SPANS - 1) % 2,
};

typedef struct {
  Accumulators sums;
  Accumulators spans[2];  // Of levels: one is scaled while the tensor cores make the other.
  Decoder decoder;
  uint32_t codes[2][2][SECTION_WORDS], a[2][SECTION_STEPS][4];
} MultiplyAddState;

#define multiply_add_prepare(state, step) decoder_advance(&(state)->decoder, step)

INLINE void multiply_add_begin(MultiplyAddState *state) {
  accumulators_clear(&state->sums);
  UNROLL (turn, 2 * SCALES_SUMS) accumulators_clear(&state->spans[turn]);
}

// The copy engine has swizzled the pieces of 16 bytes within each line. The lane's two lines share addresses.
INLINE void section_load(uint32_t codes[2][SECTION_WORDS], const char *a_tile, int section) {
  const int line = (thread_index() / 32 % 4 * 16 + lane_row()) * A_LINE_BYTES;
  const int swizzled = line + line / SWIZZLE_BYTES * 16 % A_LINE_BYTES;
  UNROLL (row, 2)
    UNROLL (piece, SECTION_WORDS / 4) {
      const int byte = (section * 4 * SECTION_WORDS + 16 * piece) ^ (row * A_LINE_BYTES / SWIZZLE_BYTES * 16);
      vector_load(codes[row] + 4 * piece, a_tile + (swizzled ^ byte) + row * A_LINE_BYTES, 16);
    }
}

// Follows the wait for the span's last section.
INLINE void span_move_out(MultiplyAddState *state, int turn, bool is_last) {
  warpgroup_pin(state->spans[turn].planes[0][0]);
  decoder_add_span(&state->decoder, &state->sums, &state->spans[turn], is_last);
  warpgroup_pin(state->sums.planes[0][0]);  // Put off, that would need a copy of the span's sums.
}

INLINE void section_start(MultiplyAddState *state, const char *a_tile, const char *b_tile, int section) {
  const int own = section % 2, first = section * SECTION_STEPS, turn = first * STEP_DEPTH / SPAN % 2;
  const bool afresh = SCALES_SUMS && step_begins_span(first);
  if (section + 1 < SECTIONS) section_load(state->codes[!own], a_tile, section + 1);
  UNROLL (step, SECTION_STEPS) {
    if (first + step > 0) decoder_advance(&state->decoder, first + step);
    decoder_convert(&state->decoder, state->a[own][step], state->codes[own][0] + step * STEP_WORDS,
                    state->codes[own][1] + step * STEP_WORDS, 0);
  }
  if (DECODING == DECODING_POWERS && state->decoder.has_excess)
    UNROLL (step, SECTION_STEPS) decoder_add_excess(&state->decoder, state->a[own][step], first + step);
  if (afresh && section == 0) {  // ptxas cannot tell which multiplies of the last stage are still running.
    WARPGROUP_WAIT(0);
    span_move_out(state, LAST_TURN, false);
  }
  const uint64_t b = warpgroup_descriptor(b_tile);
  warpgroup_begin();
  UNROLL (step, SECTION_STEPS) {
    const int depth = (first + step) * STEP_DEPTH;
    warpgroup_multiply_pairs(
        (SCALES_SUMS ? &state->spans[turn] : &state->sums)->planes[0][0], state->a[own][step],
        warpgroup_advance(b, depth / SLICE_DEPTH * B_SLICE_BYTES + depth % SLICE_DEPTH * 2),
        step > 0 || !afresh);
  }
  warpgroup_commit();
}

// Only the first section, so that the stage before it is released as soon as can be.
INLINE void multiply_add_start(MultiplyAddState *state, const char *a_tile, const char *b_tile, int in_run,
                               int in_tile) {
  (void)in_run, (void)in_tile;
  section_load(state->codes[0], a_tile, 0);
  section_start(state, a_tile, b_tile, 0);
}

// Starts the others, and leaves the last running.
INLINE void multiply_add_go_on(MultiplyAddState *state, const char *a_tile, const char *b_tile) {
  UNROLL (before, SECTIONS - 1) {
    const int depth = (before + 1) * SECTION_DEPTH;
    section_start(state, a_tile, b_tile, before + 1);
    WARPGROUP_WAIT(1);
    if (SCALES_SUMS && depth % SPAN == 0) span_move_out(state, !(depth / SPAN % 2), false);
  }
  warp_synchronize();  // One lane releases the stage, and all have read its codes.
}

INLINE void multiply_add_end_run(MultiplyAddState *state) {
  warpgroup_pin(state->sums.planes[0][0]);
  if (SCALES_SUMS) span_move_out(state, LAST_TURN, true);
}

#define multiply_add_end(state)
