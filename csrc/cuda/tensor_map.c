#include "cuda/tensor_map.h"

#include "cuda/driver.h"

TensorMapShape tensor_map_shape(const MatrixView *view, const Batch *batch, int rank, int box_rows) {
  const int bytes = TYPE_BYTES(view->type), element_bytes = MINIMUM(bytes, 8);
  TensorMapShape shape = {
      .address = view->data,
      .sizes = {view->columns * (bytes / element_bytes), view->rows},
      .strides = {view->rows > 1 ? view->row_stride : ROUND_UP(view->columns * bytes, 16)},
      .rank = rank,
      .box_rows = box_rows,
      .element_bytes = element_bytes};
  for (int axis = 0; axis < BATCH_RANK; axis++) {
    const int64_t stride = view->batch_strides[axis];
    shape.sizes[2 + axis] = stride ? batch->sizes[axis] : 1;
    shape.strides[1 + axis] = stride ? (uint64_t)stride : shape.strides[axis];
  }
  return shape;
}

static CUtensorMapDataType data_type(const TensorMapShape *shape) {
  if (shape->rounds_to_tf32) return CU_TENSOR_MAP_DATA_TYPE_TFLOAT32;
  switch (shape->element_bytes) {
    case 1: return CU_TENSOR_MAP_DATA_TYPE_UINT8;
    case 2: return CU_TENSOR_MAP_DATA_TYPE_UINT16;
    case 4: return CU_TENSOR_MAP_DATA_TYPE_UINT32;
    default: return CU_TENSOR_MAP_DATA_TYPE_UINT64;
  }
}

static Status encode(TensorMap *map, const TensorMapShape *shape) {
  const cuuint32_t box[5] = {SWIZZLE_BYTES / shape->element_bytes, shape->box_rows, 1, 1, 1};
  const cuuint32_t steps[5] = {1, 1, 1, 1, 1};
  return driver_check(
      driver.encode_tensor_map((CUtensorMap *)map, data_type(shape), shape->rank, shape->address,
                               shape->sizes, shape->strides, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
                               CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                               CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
      "describing an operand to the copy engine");
}

// Loops meet the same few arrays again and again, so each thread keeps the maps that it made last.
Status tensor_map_encode(TensorMap *map, const TensorMapShape *shape) {
  enum { KEPT = 12 };
  static _Thread_local struct {
    TensorMapShape shapes[KEPT];
    char maps[KEPT][sizeof(TensorMap)];
    int oldest;
  } recent;
  for (int i = 0; i < KEPT; i++)
    if (memcmp(&recent.shapes[i], shape, sizeof *shape) == 0) {
      memcpy(map, recent.maps[i], sizeof *map);
      return STATUS_OK;
    }
  TRY(encode(map, shape));
  recent.shapes[recent.oldest] = *shape;
  memcpy(recent.maps[recent.oldest], map, sizeof *map);
  recent.oldest = (recent.oldest + 1) % KEPT;
  return STATUS_OK;
}
