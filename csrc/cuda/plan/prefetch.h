// What a step asks of memory before the previous kernel has ended.
#pragma once
#include "cuda/plan/plan.h"

// The whole of a small operand, or else nothing. The step's blocks must be settled.
Prefetch prefetch_of(const Plan *plan, const Step *step, const MatrixView *operand, const Batch *batch);

// What a kernel loses at its start if an operand has too many `bytes` for that.
double unprefetched_seconds(double bytes);

// Whether an operand of this size is.
bool is_prefetched(double bytes);

// Whether a step of few blocks is likely to end before the next could be launched. Behind a longer one,
// kernels that are admitted early only crowd its multiprocessors.
bool step_is_brief(double operand_bytes);
