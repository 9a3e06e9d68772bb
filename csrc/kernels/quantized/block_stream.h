// The scales or the zeros of a warp's rows, on their way from global memory, a stage ahead of their use.
//
// The four lanes that share two rows each fetch a quarter of their values, and pass them round.
//
// Macros: WARP_ROWS, TILE_DEPTH; LONGEST_SPAN, a power of two that divides the blocks and the depth.
#pragma once
#include "kernels/run.h"

enum {
  STRIPS = WARP_ROWS / 16,
  SPAN = MINIMUM(LONGEST_SPAN, TILE_DEPTH),  // The depth over which a row keeps one value.
  SPANS = TILE_DEPTH / SPAN,
  LANE_SPANS = DIVIDE_UP(SPANS, 2),
};

// Where the blocks lie along the depth.
typedef struct {
  int next, end;  // The first of this lane's spans in the stage that is fetched next.
  int shift;      // From a depth to its block.
} BlockCursor;

typedef struct {
  const char *rows[STRIPS];  // This lane's, in each strip of 16.
  uint32_t stride;
  uint32_t fetched[STRIPS][LANE_SPANS], committed[STRIPS][LANE_SPANS];
} BlockStream;

// Which of its two rows a lane fetches for.
INLINE int block_lane_row(void) {
  return thread_index() % 2;
}

INLINE BlockCursor block_cursor(int begin, int end, int shift) {
  const BlockCursor cursor = {begin + thread_index() / 2 % MINIMUM(SPANS, 2) * SPAN, end, shift};
  return cursor;
}

INLINE void block_stream_open(BlockStream *stream, int strip, const char *row, const MatrixView *blocks) {
  // Else the compiler would take the address apart again, and add its pieces for every load.
  stream->rows[strip] = (const char *)disguised((int64_t)row);
  stream->stride = (uint32_t)blocks->column_stride;
}

INLINE const char *block_stream_at(const BlockStream *stream, int strip, int block) {
  return stream->rows[strip] + (uint64_t)(uint32_t)block * stream->stride;
}

// Past the end it takes zeros, since a large scale could make an infinity of the stage's padding.
INLINE void block_stream_fetch(BlockStream *stream, BlockCursor cursor, ElementType type) {
  UNROLL (strip, STRIPS)
    UNROLL (i, LANE_SPANS) {
      const int depth = cursor.next + 2 * i * SPAN;
      const char *address = block_stream_at(stream, strip, depth >> cursor.shift);
      stream->fetched[strip][i] = depth < cursor.end ? (uint32_t)bits_load(address, type, 0).low : 0;
    }
}

// Starts the rest of the rows on their way to the L2: a stage is too brief to wait for memory.
INLINE void block_stream_prefetch(const BlockStream *stream, BlockCursor cursor, ElementType type) {
  const int step = (int)stream->stride == TYPE_BYTES(type) ? 32 / TYPE_BYTES(type) : 1;
  const int last = (cursor.end - 1) >> cursor.shift;
  ROLLED
  for (int block = last - thread_index() / 2 % 2 * step; block >= cursor.next >> cursor.shift;
       block -= 2 * step)
    UNROLL (strip, STRIPS) prefetch_far(block_stream_at(stream, strip, block));
}

// What was committed for one of the lane's two rows. The whole warp must ask together.
INLINE uint32_t block_stream_read(const BlockStream *stream, int strip, int row, int span) {
  return warp_read(stream->committed[strip][span / 2], (thread_index() & 28) + span % 2 * 2 + row);
}
