// The scales or the zeros of a warp's rows, on their way from global memory, at least a stage ahead of their
// use.
//
// The four lanes that share two rows each fetch a quarter of their values, and pass them round. A load
// from 16 rows holds up those from shared memory, so a lane's values come in one vector where they can: a
// stage's, or a run of those that each last for a stage or more.
//
// Macros: WARP_ROWS, TILE_DEPTH; LONGEST_SPAN, a power of two that divides the blocks, the depth and its
// parts.
#pragma once
#include "kernels/run.h"

enum {
  STRIPS = WARP_ROWS / 16,
  SPAN = MINIMUM(LONGEST_SPAN, TILE_DEPTH),  // The depth over which a row keeps one value.
  SPANS = TILE_DEPTH / SPAN,
  LANE_SPANS = DIVIDE_UP(SPANS, 2),
  FETCH_DEPTH = MAXIMUM(LONGEST_SPAN, TILE_DEPTH),  // From one fetch to the next.
  BLOCK_RUN = 4,
};

// Where the blocks lie along the depth.
typedef struct {
  int next, end;  // The first of this lane's spans in the stage that is fetched next.
  int shift;      // From a depth to its block.
} BlockCursor;

typedef struct {
  const char *rows[STRIPS];  // This lane's, in each strip of 16.
  uint32_t stride;
  uint32_t fetched[STRIPS][MAXIMUM(LANE_SPANS, BLOCK_RUN)], committed[STRIPS][LANE_SPANS];
} BlockStream;

// Which of its two rows a lane fetches for.
INLINE int block_lane_row(void) {
  return thread_index() % 2;
}

INLINE BlockCursor block_cursor(int begin, int end, int shift) {
  const BlockCursor cursor = {begin + thread_index() / 2 % MINIMUM(SPANS, 2) * LANE_SPANS * SPAN, end, shift};
  return cursor;
}

INLINE void block_stream_open(BlockStream *stream, int strip, const char *row, const MatrixView *blocks) {
  // Else the compiler would take the address apart again, and add its pieces for every load.
  stream->rows[strip] = (const char *)disguised((int64_t)row);
  stream->stride = (uint32_t)blocks->column_stride;
}

// `alignment` is that of the rows and of their ends, or 0 unless each value is a span's and follows the
// last.
INLINE bool block_stream_has_vectors(ElementType type, int alignment) {
  const int bytes = LANE_SPANS * TYPE_BYTES(type);
  return SPAN == LONGEST_SPAN && LANE_SPANS > 1 && bytes >= 4 && bytes <= alignment;
}

INLINE bool block_stream_has_runs(ElementType type, int alignment) {
  return SPANS == 1 && BLOCK_RUN * TYPE_BYTES(type) <= alignment;
}

// Past the end it takes zeros, since a large scale could make an infinity of the stage's padding.
INLINE void block_stream_fetch(BlockStream *stream, BlockCursor cursor, bool is_first, ElementType type,
                               int alignment) {
  if (block_stream_has_runs(type, alignment)) {
    const uint32_t block = (uint32_t)cursor.next / FETCH_DEPTH;
    if ((block % BLOCK_RUN > 0 && !is_first) || cursor.next >= cursor.end) return;
    UNROLL (strip, STRIPS)
      vector_load(stream->fetched[strip],
                  stream->rows[strip] + (is_first ? block - block % BLOCK_RUN : block) * TYPE_BYTES(type),
                  BLOCK_RUN * TYPE_BYTES(type));
    return;
  }
  const bool vectors = block_stream_has_vectors(type, alignment);
  UNROLL (strip, STRIPS) {
    uint32_t *words = stream->fetched[strip];
    UNROLL (i, LANE_SPANS) words[i] = 0;
    UNROLL (i, vectors ? 1 : LANE_SPANS) {
      const int depth = cursor.next + i * SPAN;
      const char *address =
          stream->rows[strip] + (uint64_t)(uint32_t)(depth >> cursor.shift) * stream->stride;
      if (depth < cursor.end && vectors) vector_load(words, address, LANE_SPANS * TYPE_BYTES(type));
      if (depth < cursor.end && !vectors) words[i] = (uint32_t)bits_load(address, type, 0).low;
    }
  }
}

// The bits of one of the lane's values, once the cursor has moved past them.
INLINE uint32_t block_stream_fetched(const BlockStream *stream, BlockCursor cursor, int strip, int index,
                                     ElementType type, int alignment) {
  const uint32_t *words = stream->fetched[strip];
  if (block_stream_has_runs(type, alignment)) {
    const int place = (int)(((uint32_t)cursor.next / FETCH_DEPTH - 1) % BLOCK_RUN);
    uint32_t value = 0;
    UNROLL (i, BLOCK_RUN) value = i == place ? (uint32_t)run_get(words, i, type).low : value;
    return value;
  }
  return block_stream_has_vectors(type, alignment) ? (uint32_t)run_get(words, index, type).low : words[index];
}

// What was committed for one of the lane's two rows. The whole warp must ask together.
INLINE uint32_t block_stream_read(const BlockStream *stream, int strip, int row, int span) {
  return quad_read(stream->committed[strip][span % LANE_SPANS], span / LANE_SPANS * 2 + row);
}
