// Modules, tensor maps and launches, held to the limits that the CUDA documentation gives.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "driver/driver.h"
#include "gpu/threads.h"

enum { DEFAULT_SHARED_BYTES = 48 << 10, MOST_PARAMETER_BYTES = 4096, REGISTERS = 64 << 10 };

// A module has one function, so one structure serves as both.
struct CUfunc_st {
  void *library;
  CUcontext context;
  char name[96];
  void (*entry)(const void *parameters);
  int most_threads, residents, most_shared_bytes;
  size_t parameter_bytes;
};

CUresult cuModuleLoadData(CUmodule *module, const void *path) {
  CALL(NEEDS_CONTEXT);
  void *library = dlopen(path, RTLD_NOW);
  if (!library) return refuse(CUDA_ERROR_INVALID_IMAGE, "%s", dlerror());
  CUfunction function = calloc(1, sizeof *function);
  if (!function) return CUDA_ERROR_OUT_OF_MEMORY;
  function->library = library, function->context = current,
  function->most_shared_bytes = DEFAULT_SHARED_BYTES;
  *module = (CUmodule)function;
  return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module) {
  CALL(NEEDS_CONTEXT);
  free(module);
  return CUDA_SUCCESS;
}

static void *find_symbol(CUfunction function, const char *suffix) {
  char symbol[128];
  (void)snprintf(symbol, sizeof symbol, "%s_%s", function->name, suffix);
  return dlsym(function->library, symbol);
}

CUresult cuModuleGetFunction(CUfunction *found, CUmodule module, const char *name) {
  CALL(NEEDS_CONTEXT);
  CUfunction function = (CUfunction)module;
  (void)snprintf(function->name, sizeof function->name, "%s", name);
  function->entry = find_symbol(function, "entry");
  if (!function->entry) return CUDA_ERROR_NOT_FOUND;
  const int *bounds = dlsym(function->library, "launch_bounds");
  function->most_threads = bounds[0], function->residents = bounds[1];
  function->parameter_bytes = *(const size_t *)find_symbol(function, "parameter_bytes");
  REQUIRE(function->parameter_bytes <= MOST_PARAMETER_BYTES && function->most_threads <= MOST_THREADS);
  *found = function;
  return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  CALL(NEEDS_CONTEXT);
  if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) return CUDA_SUCCESS;
  REQUIRE(value >= 0 && value <= model->block_shared_kib << 10);
  function->most_shared_bytes = value;
  return CUDA_SUCCESS;
}

static CUresult read_attributes(Launch *wanted, const CUlaunchConfig *config) {
  for (const CUlaunchAttribute *attribute = config->attrs; attribute < config->attrs + config->numAttrs;
       attribute++) {
    const CUlaunchAttributeValue *value = &attribute->value;
    if (attribute->id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) {
      REQUIRE(model->architecture >= 90 && value->clusterDim.y == 1 && value->clusterDim.z == 1);
      REQUIRE(value->clusterDim.x >= 1 && value->clusterDim.x <= MOST_CLUSTER_BLOCKS);
      REQUIRE(config->gridDimX % value->clusterDim.x == 0);
      wanted->cluster_blocks = (int)value->clusterDim.x;
    } else {
      REQUIRE(attribute->id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION);
      wanted->overlaps_previous = value->programmaticStreamSerializationAllowed;
      REQUIRE(model->architecture >= 90 || !wanted->overlaps_previous);
      REQUIRE(setting("EMULATOR_DRIVER_VERSION", 13000) >= 12030 || !setting("EMULATOR_CAPTURING", 0));
    }
  }
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **parameters,
                          void **extra) {
  CALL(NEEDS_CONTEXT);
  REQUIRE_STREAM(config->hStream);
  REQUIRE(function->context == current && parameters && !extra);
  REQUIRE(config->gridDimX >= 1 && config->gridDimX <= INT32_MAX && config->gridDimY == 1 &&
          config->gridDimZ == 1);
  REQUIRE(config->blockDimX >= 1 && config->blockDimX <= (unsigned)function->most_threads);
  REQUIRE(config->blockDimY == 1 && config->blockDimZ == 1);
  REQUIRE(config->sharedMemBytes <= (unsigned)function->most_shared_bytes);
  static ALIGNED(64) char copied[MOST_PARAMETER_BYTES];
  Launch wanted = {
      .entry = function->entry,
      .parameters = memcpy(copied, parameters[0], function->parameter_bytes),
      .blocks = (int)config->gridDimX,
      .cluster_blocks = 1,
      .threads = (int)config->blockDimX,
      .shared_bytes = (int)config->sharedMemBytes,
      .registers = MINIMUM(
          256, REGISTERS / (ROUND_UP(function->most_threads, WARPGROUP) * function->residents) / 8 * 8),
  };
  const CUresult result = read_attributes(&wanted, config);
  if (result != CUDA_SUCCESS) return result;
  usage.launches++;
  const char *fault = setting("EMULATOR_SKIP_KERNELS", 0) ? NULL : gpu_run(&wanted);
  return fault ? refuse(CUDA_ERROR_LAUNCH_FAILED, "in %s, %s", function->name, fault) : CUDA_SUCCESS;
}

static int element_bytes(CUtensorMapDataType type) {
  switch (type) {
    case CU_TENSOR_MAP_DATA_TYPE_UINT8: return 1;
    case CU_TENSOR_MAP_DATA_TYPE_UINT16:
    case CU_TENSOR_MAP_DATA_TYPE_FLOAT16:
    case CU_TENSOR_MAP_DATA_TYPE_BFLOAT16: return 2;
    case CU_TENSOR_MAP_DATA_TYPE_UINT32:
    case CU_TENSOR_MAP_DATA_TYPE_INT32:
    case CU_TENSOR_MAP_DATA_TYPE_TFLOAT32:
    case CU_TENSOR_MAP_DATA_TYPE_FLOAT32: return 4;
    case CU_TENSOR_MAP_DATA_TYPE_UINT64:
    case CU_TENSOR_MAP_DATA_TYPE_INT64:
    case CU_TENSOR_MAP_DATA_TYPE_FLOAT64: return 8;
    default: return 0;
  }
}

CUresult cuTensorMapEncodeTiled(CUtensorMap *map, CUtensorMapDataType type, cuuint32_t rank, void *data,
                                const cuuint64_t *sizes, const cuuint64_t *strides, const cuuint32_t *box,
                                const cuuint32_t *steps, CUtensorMapInterleave interleave,
                                CUtensorMapSwizzle swizzle, CUtensorMapL2promotion promotion,
                                CUtensorMapFloatOOBfill fill) {
  CALL(NEEDS_CONTEXT);
  REQUIRE(model->architecture >= 90 && (uintptr_t)map % 64 == 0 && data && (uintptr_t)data % 16 == 0);
  REQUIRE(rank >= 1 && rank <= TENSOR_MOST_RANK && element_bytes(type) &&
          swizzle <= CU_TENSOR_MAP_SWIZZLE_128B);
  REQUIRE(interleave == CU_TENSOR_MAP_INTERLEAVE_NONE && fill == CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  TensorDescription tensor = {.magic = TENSOR_MAP_MAGIC,
                              .rank = rank,
                              .element_bytes = element_bytes(type),
                              .swizzle_bytes = swizzle ? 16 << swizzle : 0,
                              .rounds_to_tf32 = type == CU_TENSOR_MAP_DATA_TYPE_TFLOAT32,
                              .data = data};
  for (unsigned axis = 0; axis < rank; axis++) {
    REQUIRE(sizes[axis] >= 1 && sizes[axis] <= 1ULL << 32);
    REQUIRE(box[axis] >= 1 && box[axis] <= 256 && steps[axis] == 1);
    REQUIRE(axis == 0 || (strides[axis - 1] % 16 == 0 && strides[axis - 1] < 1ULL << 40));
    tensor.sizes[axis] = sizes[axis], tensor.box[axis] = box[axis];
    tensor.strides[axis] = axis ? strides[axis - 1] : tensor.element_bytes;
  }
  const unsigned line_bytes = box[0] * tensor.element_bytes;
  REQUIRE(line_bytes % 16 == 0 && (!swizzle || line_bytes <= tensor.swizzle_bytes));
  static_assert(sizeof tensor <= sizeof *map, "a description must fit a tensor map");
  memcpy(map, &tensor, sizeof tensor);
  return CUDA_SUCCESS;
}
