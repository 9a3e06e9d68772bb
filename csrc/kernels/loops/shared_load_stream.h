// The portable kernel's shared load stream: feeds a warp's multiply-add from the stages, one step ahead.
//
// Macros: STAGES; LAYERS, the warps that take turns at the steps of the depth, for the same results. Which
// takes a step does not depend on the depth of a stage.
#pragma once
#include "kernels/loops/operand_layouts.h"
#include MULTIPLY_ADD

enum { STAGE_STEPS = TILE_DEPTH / LAYERS / STEP_DEPTH };

INLINE char *stage_a(int stage) {
  return shared_memory() + stage * (layout_bytes(a_layout()) + layout_bytes(b_layout()));
}
INLINE char *stage_b(int stage) {
  return stage_a(stage) + layout_bytes(a_layout());
}

typedef struct {
  int stage;
  int row, column, layer;  // Where the warp's share of a tile starts.
  Fragment fetched, committed;
} SharedLoadStream;

INLINE void stream_copy(SharedLoadStream *stream, int step) {
  const WarpTile a = {stage_a(stream->stage), stream->row, stream->layer * STEP_DEPTH};
  const WarpTile b = {stage_b(stream->stage), stream->column, stream->layer * STEP_DEPTH};
  fragment_copy(&stream->fetched, a, b, step * LAYERS * STEP_DEPTH);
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
