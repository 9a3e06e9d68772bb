// The CUDA driver, opened on first use so that nothing links against it.
#pragma once
#include <cuda.h>
#include <cudaTypedefs.h>

#include "core/status.h"

// Named in cgemm's style, since cuda.h turns the driver's own names into macros.
typedef struct {
  PFN_cuLaunchKernelEx_v11060 launch_kernel;
  PFN_cuTensorMapEncodeTiled_v12000 encode_tensor_map;
  PFN_cuMemsetD32Async_v3020 fill_words;
} Driver;

// Filled in once any device is open.
extern Driver driver;

// Turns a failure into a status whose message says what was being done: "launching a kernel".
Status driver_check(CUresult result, const char *doing);
