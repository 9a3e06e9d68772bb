#include "cuda/plan/tensor_map_shape.h"

#include "kernels/parameters.h"

TensorMapShape tensor_map_shape(const MatrixView *view, const Batch *batch, int rank, int box_rows) {
  const int bytes = TYPE_BYTES(view->type), element_bytes = MINIMUM(bytes, 8);
  TensorMapShape shape = {
      .address = view->data,
      .sizes = {view->columns * (bytes / element_bytes), view->rows},
      .strides = {view->rows > 1 ? view->row_stride : ROUND_UP(view->columns * bytes, 16)},
      .rank = rank,
      .box_rows = box_rows,
      .element_bytes = element_bytes,
      .box_bytes = SWIZZLE_BYTES,
      .swizzle_bytes = SWIZZLE_BYTES};
  for (int axis = 0; axis < BATCH_RANK; axis++) {
    const int64_t stride = view->batch_strides[axis];
    shape.sizes[2 + axis] = stride ? batch->sizes[axis] : 1;
    shape.strides[1 + axis] = stride ? (uint64_t)stride : shape.strides[axis];
  }
  return shape;
}

// Strides cannot be negative, but addresses wrap around: CLIPPED_ROWS laps make 2^64.
void tensor_map_clip(TensorMapShape *shape) {
  const uint64_t lap = UINT64_MAX / CLIPPED_ROWS + 1;
  shape->sizes[3] = shape->sizes[1] + 1, shape->strides[2] = shape->strides[0];
  shape->sizes[4] = CLIPPED_ROWS + 1, shape->strides[3] = lap - shape->strides[0] % lap;
  shape->sizes[1] = CLIPPED_ROWS;
}
