// A panel whose multiply reduces its own tiles, where that is faster than storing and folding its sums. Its
// `out` is room for a few of those, or has no data.
#pragma once
#include "cuda/gpu.h"

// Unless `done`, nothing is queued.
Status gpu_condense(bool *done, const Device *device, CUstream stream, const Problem *panel,
                    const Tally *tally, const PlanOptions *options, const Allocator *allocator);

bool gpu_would_condense(const Hardware *hardware, const Problem *panel, const PlanOptions *options);

// That multiply if it is `chosen`, and otherwise the `product` that stores the sums. Both are among the
// candidates.
Status gpu_explain_condensing(bool *chosen, Explanation *explanation, const Hardware *hardware,
                              const Problem *panel, const Problem *product, const PlanOptions *options);
