// NVRTC: turns a kernel's source and the planner's macros into a function on a GPU.
#pragma once
#include "cuda/device.h"
#include "cuda/nvrtc_library.h"

typedef struct {
  const char *name;         // The source is <name>.cu, and its entry point is cgemm_<name>.
  const char *definitions;  // #define lines that go before the source.
  int shared_bytes;         // The dynamic shared memory that its launches ask for.
  bool general;             // Only such a kernel may have been installed with the package.
  CUfunction function;      // Set by compiler_load, and valid until the process ends.
} Specialization;

// What becomes of a kernel that has yet to be compiled.
typedef enum { COMPILE_NOW, COMPILE_IN_BACKGROUND, COMPILE_NOTHING } Urgency;

// Finds each kernel in memory, among those installed, or in the cache. With COMPILE_NOW the rest are compiled
// side by side; otherwise they are left with no function. The device's context must be current. Safe from any
// thread, and while a stream is being captured.
Status compiler_load(const Device *device, Specialization *kernels, int count, Urgency urgency);

// Whether some NVRTC can compile for this GPU and its driver; if none can, a STATUS_CUDA_ERROR that says why.
// `description` may be NULL, and otherwise gets that NVRTC's version and path, valid until the process ends.
Status compiler_check(const char **description, const Device *device);
