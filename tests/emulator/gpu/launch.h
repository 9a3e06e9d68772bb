// What the driver hands to the emulated GPU.
#pragma once
#include "core/platform.h"

typedef struct {
  void (*entry)(const void *parameters);
  const void *parameters;
  int blocks, cluster_blocks, threads, shared_bytes, registers;
  bool overlaps_previous;
} Launch;

// Runs the kernel to its end. Returns NULL, or what went wrong. One call at a time.
const char *gpu_run(const Launch *launch);

// The emulator's own content of a CUtensorMap.
enum { TENSOR_MAP_MAGIC = 0x544D4150, TENSOR_MOST_RANK = 5 };
typedef struct {
  uint32_t magic;
  uint8_t rank, element_bytes, swizzle_bytes;
  bool rounds_to_tf32;
  char *data;
  uint64_t sizes[TENSOR_MOST_RANK], strides[TENSOR_MOST_RANK];
  uint16_t box[TENSOR_MOST_RANK];
} TensorDescription;

// Whether these bytes lie in one allocation that a GPU can reach.
bool memory_holds(const void *address, size_t bytes);
