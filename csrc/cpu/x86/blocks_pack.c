// The tile iterators of blocks.h.
#ifdef __x86_64__
#include <immintrin.h>

#include "cpu/copy.h"
#include "cpu/pack.h"
#include "cpu/vectors.h"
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
  const MatrixView words =
      pack_lines(scratch + SCRATCH_A, band, multiply_add->a_type, unit_slices(multiply_add), false, scratch);
  strip->a = words.data, strip->a_row_stride = words.row_stride;
}

enum { ROWS_TOGETHER = 8 };

// Unpacking works within 16 bytes, so each row's pieces are first put where their words belong.
BLOCKS_TARGET INLINE void interleave_group(__m512i *lines, int bytes) {
  const __m512i places = bytes == 2 ? _mm512_setr_epi32(0, 1, 8, 9, 2, 3, 10, 11, 4, 5, 12, 13, 6, 7, 14, 15)
                                    : _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
  const int group = 4 / bytes;
  __m512i next[4];
  UNROLLED for (int i = 0; i < group; i++) lines[i] = _mm512_permutexvar_epi32(places, lines[i]);
  UNROLLED for (int round = 1; round < group; round *= 2) {
    UNROLLED for (int i = 0; i < group; i++) {
      const __m512i x = lines[i / 2], y = lines[i / 2 + group / 2];
      if (bytes == 2) next[i] = i % 2 ? _mm512_unpackhi_epi16(x, y) : _mm512_unpacklo_epi16(x, y);
      if (bytes == 1) next[i] = i % 2 ? _mm512_unpackhi_epi8(x, y) : _mm512_unpacklo_epi8(x, y);
    }
    UNROLLED for (int i = 0; i < group; i++) lines[i] = next[i];
  }
}

// Reads along a few rows at a time, as memory likes it, and deals their groups out to the panels. Of
// bfloat16, it keeps each column's least magnitude in the step before a panel's first.
BLOCKS_TARGET INLINE void interleave_rows(char *panels, const Strip *strip, const MatrixView *block,
                                          int bytes) {
  const int group = 4 / bytes;
  const int64_t stride = block->row_stride, row_bytes = block->columns * bytes,
                panel_stride = strip->b_stride;
  for (int64_t top = 0; top < strip->steps * group; top += ROWS_TOGETHER) {
    const int64_t rows = block->rows - top;
    char *panel = panels;
    for (int64_t offset = 0; offset < row_bytes; offset += CACHE_LINE, panel += group / 2 * panel_stride) {
      const char *from = block->data + top * stride + offset;
      const __mmask64 present = ~0ULL >> MAXIMUM(offset + CACHE_LINE - row_bytes, 0);
      __m512i lines[ROWS_TOGETHER];
      UNROLLED for (int i = 0; i < ROWS_TOGETHER; i++, from += stride) {
        lines[i] = i < rows ? _mm512_maskz_loadu_epi8(present, from) : _mm512_setzero_si512();
      }
      if (bytes == 2) {
        __m512i least = top ? _mm512_load_si512(panel - PANEL_STEP_BYTES) : no_magnitudes();
        UNROLLED for (int i = 0; i < ROWS_TOGETHER; i++) least = lesser_magnitudes(least, lines[i]);
        _mm512_store_si512(panel - PANEL_STEP_BYTES, least);
      }
      UNROLLED for (int i = 0; i < ROWS_TOGETHER; i++) {
        if (i % group == 0) interleave_group(lines + i, bytes);
        if (i % group >= 2 && offset + BLOCK_SIDE >= row_bytes) continue;
        _mm512_store_si512(panel + i % group / 2 * panel_stride +
                               (top / group + i / group) * PANEL_STEP_BYTES + i % 2 * CACHE_LINE,
                           lines[i]);
      }
    }
  }
}

// Each panel has one more step, before its first: for bfloat16, the least exponent of each column.
BLOCKS_TARGET void blocks_fetch_b(Strip *strip, const MultiplyAdd *multiply_add, const MatrixView *block,
                                  char *scratch) {
  const ElementType type = multiply_add->b_type;
  const int slices = unit_slices(multiply_add);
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
    if (type != TYPE_BFLOAT16) continue;
    __m512i *exponents = (__m512i *)(panel - PANEL_STEP_BYTES);
    for (int half = 1; half >= 0; half--)
      exponents[half] = interleaves
                            ? exponents_of(_mm512_cvtepu16_epi32(((const __m256i *)exponents)[half]))
                            : least_exponents(panel + half * CACHE_LINE, strip->steps, PANEL_STEP_BYTES);
  }
}
#endif
