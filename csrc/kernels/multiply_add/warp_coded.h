// The multiply-add of mma.sync for the coded source. A fragment keeps a's codes, which are decoded as it is
// multiplied.
#pragma once
#include "kernels/multiply_add/warp_fragment.h"
#include "kernels/source/coded.h"

typedef struct {
  uint32_t codes[STRIPS][2][STEP_WORDS], b[WARP_COLUMNS / 16][4];
} Fragment;

INLINE void fragment_copy(Fragment *fragment, WarpTile a, WarpTile b, int depth) {
  UNROLL (strip, STRIPS)
    UNROLL (row, 2)
      vector_load(fragment->codes[strip][row],
                  warp_tile_at(a, a_layout(), lane_row() + row, 0, 16 * strip, depth / A_PACKING),
                  4 * STEP_WORDS);
  UNROLL (j, WARP_COLUMNS / 16) block_load(fragment->b[j], b, b_layout(), 16 * j, depth, true);
}

typedef struct {
  Accumulators sums, span;  // The second is of levels.
  Decoder decoder;
} MultiplyAddState;

INLINE void multiply_add_begin(MultiplyAddState *state) {
  accumulators_clear(&state->sums);
  accumulators_clear(&state->span);
}

INLINE void multiply_add_prepare(MultiplyAddState *state, int step) {
  decoder_advance(&state->decoder, step);
  if (!SCALES_SUMS || !step_begins_span(step)) return;
  decoder_add_span(&state->decoder, &state->sums, &state->span, false);
  accumulators_clear(&state->span);
}

INLINE void multiply_add_end(MultiplyAddState *state) {
  if (SCALES_SUMS) decoder_add_span(&state->decoder, &state->sums, &state->span, true);
}

INLINE void multiply_add(MultiplyAddState *state, const Fragment *fragment) {
  Accumulators *running = SCALES_SUMS ? &state->span : &state->sums;
  UNROLL (strip, STRIPS) {
    uint32_t a[4];
    decoder_convert(&state->decoder, a, fragment->codes[strip][0], fragment->codes[strip][1], strip);
    UNROLL (j, WARP_COLUMNS / 8)
      warp_multiply_floats(ACCUMULATOR_BLOCK(running, 0, strip, j), a, fragment->b[j / 2] + j % 2 * 2,
                           A_TYPE);
  }
}
