// Weights of 4 or 8 bits, as a. The stages hold their codes as they are stored, and a decoder turns those
// into the registers of a 16-bit multiply-add: as weights, or as levels, whose sums it scales span by span.
//
// Macros: SCALE_ALIGNMENT and ZERO_ALIGNMENT, as block_stream.h takes them; and those of pairs.h and
// block_stream.h.
#pragma once
// A lane takes two neighbouring rows in place of two that are 8 apart, so that it can store them together.
#define ROW_RUN 2
#include "kernels/multiply_add/accumulators.h"
#include "kernels/quantized/block_stream.h"
#include "kernels/quantized/pairs.h"
#include "kernels/schedule/work.h"

enum { STEP_DEPTH = 16, STEP_WORDS = 2 * OCTET_WORDS, SCALES_SUMS = DECODING == DECODING_LEVELS };
static_assert(!SCALES_SUMS || (int)FETCH_DEPTH == TILE_DEPTH, "sums of levels are scaled in every stage");

typedef struct {
  BlockCursor cursor;
  uint32_t stages;  // That have begun.
  BlockStream scales, zeros;
  uint32_t scale[STRIPS][2], zero[STRIPS][2];  // Of the lane's rows, in the current span,
  uint32_t scale_before[STRIPS][2];            // and in the last.
  BlockStream powers;                          // DECODING_POWERS: the stage's scales as they are stored,
  bool has_excess;                             // and whether the warp has any that could not be folded.
} Decoder;

INLINE void decoder_fetch(Decoder *decoder, bool is_first) {
  block_stream_fetch(&decoder->scales, decoder->cursor, is_first, SCALE_TYPE, SCALE_ALIGNMENT);
  if (HAS_ZEROS) block_stream_fetch(&decoder->zeros, decoder->cursor, is_first, ZERO_TYPE, ZERO_ALIGNMENT);
  decoder->cursor.next += FETCH_DEPTH;
}

// For the warp whose rows start at `row`.
INLINE void decoder_open(Decoder *decoder, const MultiplyParameters *parameters, const Work *work,
                         int64_t row) {
  UNROLL (strip, STRIPS)
    UNROLL (i, 2) decoder->scale[strip][i] = 0, decoder->zero[strip][i] = zero_prepare(0);
  if (!HAS_SCALES) return;
  decoder->stages = 0;
  const CodedSource *source = (const CodedSource *)parameters->source;
  const MatrixView weights = matrix_select(&source->weights, work->batch);
  decoder->cursor = block_cursor((int)work->depth_begin, (int)work->depth_end, source->block_shift);
  UNROLL (strip, STRIPS) {
    const int64_t own = MINIMUM(row + 16 * strip + lane_row() + block_lane_row(), weights.rows - 1);
    const CodedRow found = coding_locate(&source->coding, matrix_at(&weights, own, 0));
    block_stream_open(&decoder->scales, strip, found.scales, &source->coding.scales);
    if (HAS_ZEROS) block_stream_open(&decoder->zeros, strip, found.zeros, &source->coding.zeros);
  }
  decoder_fetch(decoder, true);
}

INLINE bool step_begins_span(int step) {
  return step * STEP_DEPTH % SPAN == 0;
}

INLINE void decoder_keep_powers(Decoder *decoder) {
  uint32_t largest = 0;
  UNROLL (i, LANE_SPANS) {
    decoder->powers.committed[0][i] =
        block_stream_fetched(&decoder->scales, decoder->cursor, 0, i, SCALE_TYPE, SCALE_ALIGNMENT);
    largest = MAXIMUM(largest, decoder->powers.committed[0][i]);
  }
  decoder->has_excess = warp_ballot(largest > MOST_FOLDED_POWER);
}

// Gives a step's operand the rest of its scales.
INLINE void decoder_add_excess(const Decoder *decoder, uint32_t a[4], int step) {
  UNROLL (i, 4) {
    const uint32_t power = block_stream_read(&decoder->powers, 0, i % 2, step * STEP_DEPTH / SPAN);
    const float rest = power > MOST_FOLDED_POWER ? power_scale(power) * two_to(127 - MOST_FOLDED_POWER) : 1;
    a[i] = pairs_multiply(a[i], pair_of(rest, rest));
  }
}

// Comes before each step of a stage.
INLINE void decoder_advance(Decoder *decoder, int step) {
  if (!HAS_SCALES || !step_begins_span(step)) return;
  if (step == 0) {
    if (decoder->stages++ % (FETCH_DEPTH / TILE_DEPTH) > 0) return;
    if (DECODING == DECODING_POWERS) decoder_keep_powers(decoder);
    UNROLL (strip, STRIPS)
      UNROLL (i, LANE_SPANS) {
        decoder->scales.committed[strip][i] = scale_prepare(
            block_stream_fetched(&decoder->scales, decoder->cursor, strip, i, SCALE_TYPE, SCALE_ALIGNMENT));
        if (HAS_ZEROS)
          decoder->zeros.committed[strip][i] = zero_prepare(
              block_stream_fetched(&decoder->zeros, decoder->cursor, strip, i, ZERO_TYPE, ZERO_ALIGNMENT));
      }
  }
  const int span = step * STEP_DEPTH / SPAN;
  UNROLL (strip, STRIPS)
    UNROLL (row, 2) {
      decoder->scale_before[strip][row] = decoder->scale[strip][row];
      decoder->scale[strip][row] = block_stream_read(&decoder->scales, strip, row, span);
      if (HAS_ZEROS) decoder->zero[strip][row] = block_stream_read(&decoder->zeros, strip, row, span);
    }
  // Any earlier, it would need other registers, and a copy from those would wait for it.
  if (step == 0) decoder_fetch(decoder, false);
}

// A strip's operand for one step, from all the step's codes in each of the lane's two rows.
INLINE void decoder_convert(const Decoder *decoder, uint32_t a[4], const uint32_t *first,
                            const uint32_t *second, int strip) {
  UNROLL (i, 4)
    a[i] = pair_decode((i % 2 ? second : first) + i / 2 * OCTET_WORDS, decoder->scale[strip][i % 2],
                       decoder->zero[strip][i % 2]);
}

// Scales and adds the sums of a span's levels: the one before the current one, or else the tile's last.
INLINE void decoder_add_span(const Decoder *decoder, Accumulators *sums, const Accumulators *span,
                             bool is_last) {
  UNROLL (i, THREAD_ROWS)
    UNROLL (j, THREAD_COLUMNS) {
      const float scale = float_from_bits((is_last ? decoder->scale : decoder->scale_before)[i / 2][i % 2]);
      const float sum = fmaf(ACCUMULATOR(span, 0, i, j), scale, ACCUMULATOR(sums, 0, i, j));
      ACCUMULATOR(sums, 0, i, j) = is_last ? sum * two_to(SHRINK_SHIFT) : sum;
    }
}

#define source_open(state, parameters, work, row, column) \
  decoder_open(&(state)->decoder, parameters, work, row)
#define source_step multiply_add_prepare
#define source_begin(parameters, work, row, column) false
#define source_end(parameters, work, sums, row, column, learnt) ((void)(learnt), true)
#define source_has_tile(parameters, work) true
#define source_has(parameters, work, row, column) true
