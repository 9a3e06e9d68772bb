// Chooses a host product's tiling from a model of the link and the GPU.
#pragma once
#include "cuda/gpu.h"
#include "run/streaming/tiling.h"

// The quickest tiling that needs at most `limit` bytes, with its nest; STATUS_MEMORY_ERROR if none does.
// `kernel` changes only the workspace.
Status tiling_recall(Tiling *tiling, Nest *nest, const Device *device, const Problem *problem,
                     const char *kernel, int64_t limit);

// The plan of the first step, with the whole call's time and memory.
Status tiling_explain(Explanation *explanation, const Hardware *hardware, const Problem *problem,
                      const char *kernel, int64_t limit);
