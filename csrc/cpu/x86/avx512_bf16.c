// The bfloat16 dot products of AVX-512, as a unit of blocks.h.
#include "cpu/processor.h"
#if BUILDS_RECENT_X86
#include <immintrin.h>

#include "cpu/vectors.h"
#include "cpu/x86/blocks.h"
#include "cpu/x86/instructions.h"

#define Vector __m512

// Enough sums to hide the instruction's latency; or, for the last rows, few that are wasted.
enum { MANY_ROWS = 8, FEW_ROWS = 2 };

BLOCKS_TARGET INLINE void multiply_rows(BlockSums block, const Strip *strip, int top, int rows) {
  Vector sums[MANY_ROWS][2] = {0};
  const char *a = strip->a + top * strip->a_row_stride;
  for (int64_t step = 0; step < strip->steps; step++) {
    if (step % 32 == 0 && strip->prefetcher) prefetcher_take_turn(strip->prefetcher);
    const Vector *b = (const Vector *)(strip->b + step * PANEL_STEP_BYTES);
    UNROLLED for (int row = 0; row < rows; row++) {
      const __m512i pair = _mm512_set1_epi32(((const int32_t *)(a + row * strip->a_row_stride))[step]);
      UNROLLED for (int half = 0; half < 2; half++) sums[row][half] =
          VDPBF16PS(sums[row][half], pair, b[half]);
    }
  }
  UNROLLED for (int row = 0; row < rows; row++) UNROLLED for (int half = 0; half < 2; half++)
      _mm512_store_ps(&block[top + row][16 * half], sums[row][half]);
}

BLOCKS_TARGET static void multiply_block(BlockSums block, const Strip *strip, int rows) {
  int top = 0;
  for (; rows - top > 2 * FEW_ROWS; top += MANY_ROWS) multiply_rows(block, strip, top, MANY_ROWS);
  for (; top < rows; top += FEW_ROWS) multiply_rows(block, strip, top, FEW_ROWS);
}

static const BlockLoops loops = {blocks_fetch_a, blocks_fetch_b, blocks_multiply};
static const MultiplyAdd bfloat16 =
    BLOCK_MULTIPLY_ADD(TYPE_BFLOAT16, TYPE_BFLOAT16, TYPE_FLOAT32, 2, 0.55, loops, multiply_block);
const BlockUnit avx512_bf16_unit = {.bfloat16 = &bfloat16};
#endif
