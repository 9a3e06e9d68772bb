// Products of groups whose sizes are on the GPU. Nothing here depends on those, so the host does not wait,
// and a graph follows new ones. The device's context must be current.
#pragma once
#include "core/groups.h"
#include "cuda/gpu.h"

// The problem may be a piece, from `origin`, of the one that the groups cut.
Status gpu_multiply_groups(const Device *device, CUstream stream, const Problem *problem,
                           const Groups *groups, const int64_t origin[AXES], const PlanOptions *options,
                           const Allocator *allocator);

// Of the first panel.
Status gpu_explain_groups(Explanation *explanation, const Hardware *hardware, const Problem *problem,
                          const Groups *groups, const PlanOptions *options);
