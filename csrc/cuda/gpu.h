// The GPU back end, for operands that are in GPU memory.
#pragma once
#include "core/problem.h"
#include "cuda/allocator.h"
#include "cuda/device.h"
#include "cuda/plan/options.h"

// Plans the problem and queues it on `stream`, without waiting. The device's context must be current.
// When the allocator fails, a plan that needs less is taken.
Status gpu_multiply(const Device *device, CUstream stream, const Problem *problem, const PlanOptions *options,
                    const Allocator *allocator);

// Queues a copy of a batch of matrices, converting and applying flags. They must not overlap.
Status gpu_copy(const Device *device, CUstream stream, const MatrixView *to, const MatrixView *from,
                const Batch *batch);

typedef struct {
  char kernel[GPU_NAME_BYTES];
  int candidate_count;
  char candidates[GPU_MOST_CANDIDATES][GPU_NAME_BYTES];  // The planner's favourite first.
  double candidate_seconds[GPU_MOST_CANDIDATES];         // The cost model's estimates.
  double seconds;                                        // Its estimate for `kernel`.
  int64_t workspace_bytes;
  int step_count;
  struct {
    const char *name;  // As in a Specialization.
    char definitions[GPU_DEFINITIONS_BYTES];
    int64_t blocks;
    int threads, shared_bytes;
  } steps[GPU_MOST_STEPS];
} Explanation;

// The plan that gpu_multiply would run. It needs no GPU, and reads only the alignment of pointers.
// An explanation is too large for a thread's stack.
Status gpu_explain(Explanation *explanation, const Hardware *hardware, const Problem *problem,
                   const PlanOptions *options);

// That plan's estimated time and its workspace, at less cost.
Status gpu_estimate(double *seconds, int64_t *workspace_bytes, const Hardware *hardware,
                    const Problem *problem, const PlanOptions *options);
