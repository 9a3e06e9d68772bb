// NVRTC: turns a kernel's source and the planner's macros into a function on a GPU.
#pragma once
#include "cuda/device.h"

typedef struct {
  const char *name;         // The source is kernels/<name>.cu, and its entry point is cgemm_<name>.
  const char *definitions;  // #define lines that go before the source.
  int shared_bytes;         // The dynamic shared memory that its launches ask for.
  CUfunction function;      // Set by compiler_load, and valid until the process ends.
} Specialization;

// Finds each kernel in memory, else on disk, else compiles it; several are compiled side by side.
// The device's context must be current. Safe from any thread, and while a stream is being captured.
Status compiler_load(const Device *device, Specialization *kernels, int count);
