// The portable kernel's shared load stream: feeds a warp's multiply-add from the stages, one step ahead.
//
// Macro: STAGES.
#pragma once
#include "kernels/shared_layout.h"
#if ARITHMETIC == ARITHMETIC_SCALAR
#include "kernels/multiply_add/scalar.h"
#elif ARITHMETIC == ARITHMETIC_DOUBLE
#include "kernels/multiply_add/double.h"
#else
#include "kernels/multiply_add/warp.h"
#endif

enum { STAGE_STEPS = TILE_DEPTH / STEP_DEPTH };

INLINE char *stage_a(int stage) {
  return shared_memory() + stage * (layout_bytes(a_layout()) + layout_bytes(b_layout()));
}
INLINE char *stage_b(int stage) {
  return stage_a(stage) + layout_bytes(a_layout());
}

typedef struct {
  int stage, a_offset, b_offset;
  Fragment fetched, committed;
} SharedLoadStream;

// The warp's share starts at (row, column) of the tile.
INLINE void stream_open(SharedLoadStream *stream, int row, int column) {
  stream->stage = 0;
  stream->a_offset = layout_offset(a_layout(), row, 0);
  stream->b_offset = layout_offset(b_layout(), column, 0);
}

INLINE void stream_copy(SharedLoadStream *stream, int step) {
  fragment_copy(&stream->fetched, stage_a(stream->stage) + stream->a_offset,
                stage_b(stream->stage) + stream->b_offset, step * STEP_DEPTH);
}

INLINE void stream_commit(SharedLoadStream *stream) {
  stream->committed = stream->fetched;
}

INLINE void stream_increment_stage(SharedLoadStream *stream) {
  stream->stage = stream->stage + 1 == STAGES ? 0 : stream->stage + 1;
}

// The stage that was read last, and is free to fill.
INLINE int stream_previous_stage(const SharedLoadStream *stream) {
  return (stream->stage ? stream->stage : STAGES) - 1;
}
