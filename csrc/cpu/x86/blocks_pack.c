// The tile iterators of blocks.h.
#ifdef __x86_64__
#include <immintrin.h>

#include "cpu/copy.h"
#include "cpu/pack.h"
#include "cpu/x86/blocks.h"
#include "cpu/x86/flushing.h"

enum { SLICED_STAGE = (SCRATCH_B - SCRATCH_STAGE) / 2 };

BLOCKS_TARGET INLINE void slice_line(char *to, int64_t slice_stride, const char *from, int64_t count,
                                     int bytes) {
  for (int64_t i = 0; i < count; i += CACHE_LINE / bytes) {
    const __m512i values = _mm512_loadu_si512(from + i * bytes);
    for (int slice = 0; slice < bytes; slice++) {
      char *place = to + slice * slice_stride + i;
      if (bytes == 4)
        _mm_storeu_si128((__m128i *)place, _mm512_cvtepi32_epi8(_mm512_srli_epi32(values, 8 * slice)));
      else
        _mm_storeu_si64(place, _mm512_cvtepi64_epi8(_mm512_srli_epi64(values, 8 * slice)));
    }
  }
}

// Makes each row of `lines` a row of words, padded and sliced.
BLOCKS_TARGET static MatrixView pack_lines(char *to, const MatrixView *lines, ElementType type, int slices,
                                           bool highest_first, char *scratch) {
  const int grain = slices > 1 ? CACHE_LINE : CACHE_LINE / TYPE_BYTES(type);
  const int64_t count = ROUND_UP(lines->columns, grain);
  const MatrixView whole =
      pack_rows(slices > 1 ? scratch + SCRATCH_STAGE + SLICED_STAGE : to, lines, type, grain);
  const MatrixView words =
      matrix_of_rows(to, lines->rows, count * TYPE_BYTES(type) / 4, whole.row_stride, TYPE_INT32);
  for (int64_t row = 0; slices > 1 && row < lines->rows; row++) {
    char *lowest = matrix_at(&words, row, 0) + highest_first * (slices - 1) * count;
    if (slices == 4)
      slice_line(lowest, highest_first ? -count : count, matrix_at(&whole, row, 0), count, 4);
    else
      slice_line(lowest, highest_first ? -count : count, matrix_at(&whole, row, 0), count, 8);
  }
  return words;
}

void blocks_fetch_a(Strip *strip, const MultiplyAdd *multiply_add, const MatrixView *band, char *scratch) {
  const MatrixView words = pack_lines(scratch + SCRATCH_A, band, multiply_add->a_type,
                                      blocks_slices(multiply_add), false, scratch);
  strip->a = words.data, strip->a_row_stride = words.row_stride;
}

// Reads along a few rows at a time, as memory likes it, and deals their groups out to the panels.
BLOCKS_TARGET INLINE void interleave_rows(char *panels, const Strip *strip, const MatrixView *block,
                                          int bytes) {
  enum { ROWS_AHEAD = 8 };
  const int group = 4 / bytes;
  const int64_t stride = block->row_stride, columns = block->columns, panel_stride = strip->b_stride;
  for (int64_t step = 0; step < strip->steps; step++) {
    const int64_t rows = block->rows - step * group;
    const char *from = block->data + step * group * stride;
    for (int64_t column = 0; column < columns; column += 16, from += 16 * (int64_t)bytes) {
      const __mmask16 present = lanes_before(columns, column);
      __m512i words = _mm512_setzero_si512();
      for (int i = 0; i < group; i++) {
        if (i >= rows) break;
        if (column * bytes % CACHE_LINE == 0) prefetch_line(from + (i + ROWS_AHEAD) * stride);
        const __m512i values =
            bytes == 2 ? _mm512_cvtepu16_epi32(_mm256_maskz_loadu_epi16(present, from + i * stride))
                       : _mm512_cvtepu8_epi32(_mm_maskz_loadu_epi8(present, from + i * stride));
        words = _mm512_or_si512(words, _mm512_slli_epi32(values, 8 * bytes * i));
      }
      _mm512_store_si512(
          panels + column / BLOCK_SIDE * panel_stride + step * PANEL_STEP_BYTES + column % BLOCK_SIDE * 4,
          words);
    }
  }
}

// Each panel has one more step, before its first: for bfloat16, the least exponent of each column.
BLOCKS_TARGET void blocks_fetch_b(Strip *strip, const MultiplyAdd *multiply_add, const MatrixView *block,
                                  char *scratch) {
  const ElementType type = multiply_add->b_type;
  const int slices = blocks_slices(multiply_add);
  char *panel = scratch + SCRATCH_B + PANEL_STEP_BYTES;
  strip->b = panel, strip->b_step = PANEL_STEP_BYTES;
  strip->steps = ROUND_UP(DIVIDE_UP(block->rows, multiply_add->group), BLOCK_STEPS);
  strip->b_stride = padded_stride((slices * strip->steps + 1) * PANEL_STEP_BYTES);
  const bool interleaves = slices == 1 && matrix_holds(block, type) && matrix_has_contiguous_rows(block);
  if (interleaves && type == TYPE_BFLOAT16) interleave_rows(panel, strip, block, 2);
  if (interleaves && type != TYPE_BFLOAT16) interleave_rows(panel, strip, block, 1);

  const MatrixView columns = matrix_transpose(block);
  for (int64_t column = 0; column < block->columns; column += BLOCK_SIDE, panel += strip->b_stride) {
    if (!interleaves) {
      const MatrixView lines = matrix_subview(&columns, column, 0, BLOCK_SIDE, columns.columns);
      const MatrixView words = pack_lines(scratch + SCRATCH_STAGE, &lines, type, slices, true, scratch);
      const MatrixView from = matrix_transpose(&words);
      const MatrixView to = matrix_of_rows(panel, from.rows, from.columns, PANEL_STEP_BYTES, TYPE_INT32);
      copy_bits(&to, &from);
    }
    for (int half = 0; type == TYPE_BFLOAT16 && half < PANEL_STEP_BYTES; half += CACHE_LINE)
      _mm512_store_si512(panel - PANEL_STEP_BYTES + half,
                         least_exponents(panel + half, strip->steps, PANEL_STEP_BYTES));
  }
}
#endif
