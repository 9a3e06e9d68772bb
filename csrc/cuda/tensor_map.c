#include "cuda/tensor_map.h"

#include "cuda/driver.h"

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
  const cuuint32_t box[5] = {shape->box_bytes / shape->element_bytes, shape->box_rows, 1, 1, 1};
  const cuuint32_t steps[5] = {1, 1, 1, 1, 1};
  const CUtensorMapSwizzle swizzle = shape->swizzle_bytes == 128  ? CU_TENSOR_MAP_SWIZZLE_128B
                                     : shape->swizzle_bytes == 64 ? CU_TENSOR_MAP_SWIZZLE_64B
                                                                  : CU_TENSOR_MAP_SWIZZLE_32B;
  return driver_check(driver.encode_tensor_map(
                          (CUtensorMap *)map, data_type(shape), shape->rank, shape->address, shape->sizes,
                          shape->strides, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle,
                          CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
                      "describing an operand to the copy engine");
}

// Loops meet the same few arrays again and again, so each thread keeps the maps that it made last.
Status tensor_map_encode(TensorMap *map, const TensorMapShape *shape) {
  enum { KEPT = 4 * MAP_COUNT };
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
