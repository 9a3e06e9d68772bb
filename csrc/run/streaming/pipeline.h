// The pipeline: uploads, multiplies and downloads a host product's panels, all three at once.
#pragma once
#include "core/monitor.h"
#include "core/problem.h"
#include "cuda/device.h"
#include "run/options.h"

// When the GPU has less free memory than the tiling needs, one that needs less is taken, provided that it
// should end within `patience` seconds. `wrote` is set once any of the result may have been written.
Status pipeline_multiply(const Device *device, const Problem *problem, const RunOptions *options,
                         double patience, const Monitor *monitor, bool *wrote);
