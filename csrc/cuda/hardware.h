// What the planner knows of a GPU. Plain data, so that plans can be made and tested without one.
#pragma once
#include "core/platform.h"

typedef struct {
  int generation;  // Compute capability times ten, such as 75 or 90, after CGEMM_GPU_ARCH.
  int multiprocessors;
  int block_shared_bytes;  // The most that one block may ask for.
  int multiprocessor_shared_bytes;
  int float64_slowdown;     // float32 multiply-adds for each float64 one: 2 in data centres, else 32 or 64.
  bool lacks_tensor_cores;  // Their instructions then run, slowly, on the other units.
  int64_t memory_bytes;
  double clock_hertz;       // Peak.
  double memory_bandwidth;  // Peak, in bytes a second.
} Hardware;

// The unused memory that cgemm's pool keeps between calls. With what held_memory.c adds, it stays under 1
// GiB.
INLINE int64_t hardware_kept_bytes(const Hardware *hardware) {
  return MINIMUM(hardware->memory_bytes / 4, 896 << 20);
}
