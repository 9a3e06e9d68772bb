// MatrixViews as Hopper's copy engine takes them.
#pragma once
#include "core/matrix_view.h"

// Along any axis. It leaves 32-bit coordinates room for a tile's overhang and for split or complex elements.
enum { TENSOR_MAP_LARGEST_SIZE = (1 << 30) - 1024 };

// In shared memory a box has swizzled rows of 32, 64 or 128 bytes, of which it fills `box_bytes`. The shape
// has no padding, so that it can be compared as bytes.
typedef struct {
  void *address;
  uint64_t sizes[5], strides[4];
  uint32_t rank, box_rows;
  uint16_t element_bytes, box_bytes, swizzle_bytes, rounds_to_tf32;
} TensorMapShape;

// `rank` is 2, or 5 with a batch. Axes along which the view is broadcast get size 1. Boxes are the widest.
TensorMapShape tensor_map_shape(const MatrixView *view, const Batch *batch, int rank, int box_rows);

// Lets a kernel say where the rows end, in a map of rank 5 whose batch has one axis. Rows are then counted so
// that the end is always at CLIPPED_ROWS, a fourth coordinate moves on to the true end, and a fifth, always
// CLIPPED_ROWS, takes that many rows off again.
void tensor_map_clip(TensorMapShape *shape);
