// How a stage of shared memory keeps an operand's tile that threads load, and how it gets there.
//
// Macros: TILE_DEPTH.
#pragma once
#include "kernels/run.h"

// Every field is a constant, so the functions that take a layout are specialised for their operand.
typedef struct {
  int lines;
  ElementType type;  // In shared memory.
  bool depth_major;  // Whether the depth is the contiguous axis there.
  int pitch;    // Bytes from one row to the next. Rows are padded against bank conflicts, or else swizzled.
  Form source;  // Of the operand, with its nearest axis as the row.
  bool source_depth_major;
  int run;            // Elements that a thread fetches at once: one, or 16 bytes.
  bool whole_runs;    // Whether no run straddles the edge of the operand.
  bool asynchronous;  // Whether cp.async carries them, unchanged,
  bool cached;        // and whether through the L1.
  int packing;        // The steps of the depth that one element holds: 2 for bytes of 4-bit codes, else 1.
} StageLayout;

// A stage's, in elements.
INLINE int layout_depth(StageLayout layout) {
  return TILE_DEPTH / layout.packing;
}

INLINE int layout_bytes(StageLayout layout) {
  return (layout.depth_major ? layout.lines : TILE_DEPTH) * layout.pitch;
}

// cp.async is fastest into rows that start on multiples of 128 bytes. Those have no room for padding.
INLINE bool layout_is_swizzled(StageLayout layout) {
  return layout.pitch % SWIZZLE_BYTES == 0;
}

// The offset of (line, depth), which may differ between threads, moved on by a constant step. A step across
// swizzled rows is a multiple of their pattern: one read takes 16 bytes from each of 8, or in float64 32 from
// each of 4.
INLINE int layout_offset(StageLayout layout, int line, int depth, int line_step, int depth_step) {
  const int row = layout.depth_major ? line : depth, row_step = layout.depth_major ? line_step : depth_step;
  const int byte = (layout.depth_major ? depth : line) * TYPE_BYTES(layout.type);
  const int byte_step = (layout.depth_major ? depth_step : line_step) * TYPE_BYTES(layout.type);
  if (!layout_is_swizzled(layout)) return row * layout.pitch + byte + (row_step * layout.pitch + byte_step);
  const int swizzle = layout.type == TYPE_FLOAT64 ? row % 4 * 32 : row % 8 * 16;
  return row * layout.pitch + (byte + byte_step % SWIZZLE_BYTES ^ swizzle) +
         (row_step * layout.pitch + byte_step / SWIZZLE_BYTES * SWIZZLE_BYTES);
}

// Where a warp reads an operand: a stage's tile, from its own first line and depth.
typedef struct {
  const char *tile;
  int line, depth;
} WarpTile;

INLINE const char *warp_tile_at(WarpTile share, StageLayout layout, int line, int depth, int line_step,
                                int depth_step) {
  return share.tile + layout_offset(layout, share.line + line, share.depth + depth, line_step, depth_step);
}
