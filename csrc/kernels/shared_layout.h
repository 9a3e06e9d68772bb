// How the portable kernel keeps an operand's tile in a stage of shared memory, and how it gets there.
//
// Macros: TILE_ROWS, TILE_COLUMNS, TILE_DEPTH, and for each of A and B those that a_layout() reads.
#pragma once
#include "kernels/run.h"

// Every field is a constant, so the functions that take a layout are specialised for their operand.
typedef struct {
  int lines;
  ElementType type;  // In shared memory.
  bool depth_major;  // Whether the depth is the contiguous axis there.
  int pitch;         // Bytes from one row to the next, padded so that reads meet no bank conflict.
  Form source;       // Of the operand, with its nearest axis as the row.
  bool source_depth_major;
  int run;            // Elements that a thread fetches at once: one, or 16 bytes.
  bool whole_runs;    // Whether no run straddles the edge of the operand.
  bool asynchronous;  // Whether cp.async carries them, unchanged.
} Layout;

INLINE Layout a_layout(void) {
  const Layout layout = {TILE_ROWS, A_TYPE,       A_DEPTH_MAJOR, A_PITCH, A_FORM, A_SOURCE_DEPTH_MAJOR,
                         A_RUN,     A_WHOLE_RUNS, A_ASYNCHRONOUS};
  return layout;
}

INLINE Layout b_layout(void) {
  const Layout layout = {TILE_COLUMNS,         B_TYPE, B_DEPTH_MAJOR, B_PITCH,       B_FORM,
                         B_SOURCE_DEPTH_MAJOR, B_RUN,  B_WHOLE_RUNS,  B_ASYNCHRONOUS};
  return layout;
}

INLINE int layout_bytes(Layout layout) {
  return (layout.depth_major ? layout.lines : TILE_DEPTH) * layout.pitch;
}

INLINE int layout_offset(Layout layout, int line, int depth) {
  const int bytes = TYPE_BYTES(layout.type);
  return layout.depth_major ? line * layout.pitch + depth * bytes : depth * layout.pitch + line * bytes;
}
