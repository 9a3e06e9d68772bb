// The main loop of blocks.h: the unit leaves each block in the first-level cache, and vectors add it to the
// sums.
#ifdef __x86_64__
#include "cpu/x86/blocks.h"

#include "cpu/plan.h"
#include "cpu/vectors.h"
#include "cpu/x86/flushing.h"

// `exponents` are the least of the block's rows.
BLOCKS_TARGET INLINE void commit_floats(const Strip *strip, int rows, BlockSums block, const int *exponents) {
  for (int column = 0; column < strip->columns; column += 16) {
    const __mmask16 present = lanes_before(strip->columns, column);
    const char *b = strip->b + 4 * column;
    const __m512i of_columns = _mm512_load_si512(b - PANEL_STEP_BYTES);
    for (int row = 0; row < rows; row++) {
      char *place = strip->sums + row * strip->sums_row_stride + 4 * column;
      __m512 sums = mend_flushed(_mm512_load_ps(&block[row][column]), present,
                                 _mm512_add_epi32(of_columns, _mm512_set1_epi32(exponents[row])),
                                 strip->a + row * strip->a_row_stride, b, strip->steps);
      if (strip->accumulate) sums += _mm512_maskz_loadu_ps(present, place);
      _mm512_mask_storeu_ps(place, present, sums);
    }
  }
}

// The usual case, in so few instructions that the unit begins its next block meanwhile.
BLOCKS_TARGET INLINE void commit_whole(const Strip *strip, int rows, BlockSums block, bool floats) {
  char *sums = strip->sums;
  for (int row = 0; row < rows; row++, sums += strip->sums_row_stride) {
    UNROLLED for (int half = 0; half < 2; half++) {
      __m512i terms = _mm512_load_si512(&block[row][16 * half]);
      if (strip->accumulate) {
        const __m512i earlier = _mm512_loadu_si512(sums + half * CACHE_LINE);
        terms = floats ? (__m512i)((__m512)terms + (__m512)earlier) : _mm512_add_epi32(terms, earlier);
      }
      _mm512_storeu_si512(sums + half * CACHE_LINE, terms);
    }
  }
}

BLOCKS_TARGET INLINE void commit_integers(const Strip *strip, int rows, BlockSums block, int shift,
                                          int bytes) {
  const int lanes = CACHE_LINE / bytes;
  for (int column = 0; column < strip->columns; column += lanes) {
    const __mmask16 words = lanes_before(strip->columns * bytes / 4, column * bytes / 4),
                    earlier = strip->accumulate || shift ? words : 0;
    for (int row = 0; row < rows; row++) {
      char *place = strip->sums + row * strip->sums_row_stride + bytes * column;
      const __m512i sums = _mm512_maskz_loadu_epi32(earlier, place);
      const void *terms = &block[row][column];
      _mm512_mask_storeu_epi32(
          place, words,
          bytes == 4 ? _mm512_add_epi32(sums, _mm512_slli_epi32(_mm512_load_si512(terms), shift))
                     : _mm512_add_epi64(
                           sums, _mm512_slli_epi64(_mm512_cvtepu32_epi64(_mm256_load_si256(terms)), shift)));
    }
  }
}

// `strip` is of one block, and no store can change this copy of it.
BLOCKS_TARGET INLINE void multiply_block(Strip strip, const MultiplyAdd *multiply_add, int rows,
                                         const int *exponents, int least_exponent) {
  ALIGNED(CACHE_LINE) BlockSums block;
  const int slices = unit_slices(multiply_add);
  for (int power = 0; power < slices; power++) {
    Strip stretch = strip;
    stretch.b += (slices - 1 - power) * strip.steps * PANEL_STEP_BYTES, stretch.steps *= power + 1;
    multiply_add->block(block, &stretch, rows);
    const bool floats = multiply_add->sum_type == TYPE_FLOAT32, whole = strip.columns == BLOCK_SIDE;
    if (whole && floats && panel_is_safe(strip.b, least_exponent))
      commit_whole(&strip, rows, block, true);
    else if (whole && !floats && slices == 1)
      commit_whole(&strip, rows, block, false);
    else if (floats)
      commit_floats(&strip, rows, block, exponents);
    else if (multiply_add->sum_type == TYPE_INT32)
      commit_integers(&strip, rows, block, 8 * power, 4);
    else
      commit_integers(&strip, rows, block, 8 * power, 8);
  }
}

BLOCKS_TARGET void blocks_multiply(const Strip *strip, const MultiplyAdd *multiply_add, int rows) {
  const int sum_bytes = TYPE_BYTES(multiply_add->sum_type);
  for (int top = 0; top < rows; top += BLOCK_SIDE) {
    const int height = MINIMUM(BLOCK_SIDE, rows - top);
    Strip block = *strip;
    block.a += top * strip->a_row_stride, block.sums += top * strip->sums_row_stride;
    int exponents[BLOCK_SIDE] = {0}, least = INT32_MAX;
    for (int row = 0; multiply_add->a_type == TYPE_BFLOAT16 && row < height; row++) {
      exponents[row] = _mm512_reduce_min_epi32(
          least_exponents(block.a + row * block.a_row_stride, block.steps / BLOCK_STEPS, CACHE_LINE));
      least = MINIMUM(least, exponents[row]);
    }
    for (int64_t left = strip->columns; left > 0; left -= BLOCK_SIDE) {
      block.columns = MINIMUM(left, BLOCK_SIDE);
      for (int row = 0; block.prefetcher && row < height; row++)  // They arrive while the unit works.
        for (int i = 0; i < BLOCK_SIDE * sum_bytes; i += CACHE_LINE)
          prefetch_line(block.sums + row * block.sums_row_stride + i);
      multiply_block(block, multiply_add, height, exponents, least);
      block.b += strip->b_stride, block.sums += (int64_t)BLOCK_SIDE * sum_bytes;
    }
  }
}
#endif
