// Tensor maps, which the driver encodes from their shapes.
#pragma once
#include "core/status.h"
#include "cuda/plan/tensor_map_shape.h"
#include "kernels/parameters.h"

Status tensor_map_encode(TensorMap *map, const TensorMapShape *shape);
