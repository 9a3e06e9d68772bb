// The GPU back end, for operands that are in GPU memory.
#pragma once
#include <stdatomic.h>

#include "cuda/device.h"
#include "cuda/plan/plan.h"

// Where a call's workspace comes from.
// Memory is aligned to 256 bytes and usable on the call's stream. The allocator's owner gives it back after
// the call, in that stream's order. `allocate` may take the GIL; a full GPU is STATUS_MEMORY_ERROR.
typedef struct {
  Status (*allocate)(void *context, int64_t bytes, char **address);
  void *context;
  // The same, for memory that must outlast the workspace of several plans. NULL if the caller never needs it.
  Status (*allocate_panel)(void *context, int64_t bytes, char **address);
} Allocator;

// Plans the problem and queues it on `stream`, without waiting. The device's context must be current.
// When the allocator fails, a plan that needs less is taken.
Status gpu_multiply(const Device *device, CUstream stream, const Problem *problem, const PlanOptions *options,
                    const Allocator *allocator);

// The same for one of several panels. The caller's kernel suits the first, and those that it does not suit,
// such as a thin last one, go without.
Status gpu_multiply_panel(const Device *device, CUstream stream, const Problem *panel,
                          const PlanOptions *options, const Allocator *allocator);

// The same for a panel that its multiply reduces into `tally`, as condenser.h has found that one can. No plan
// needs less, so the allocator's failure is this one's.
Status gpu_multiply_reducing(const Device *device, CUstream stream, const Problem *problem,
                             const Tally *tally, const PlanOptions *options, const Allocator *allocator);

// For the tests: whether every call that has a stand-in runs it, whatever is compiled; and how many have run.
extern atomic_bool gpu_uses_only_stand_ins;
extern _Atomic int64_t gpu_stand_in_runs;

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
  Step *steps;  // From malloc.
} Explanation;

// The plan that gpu_multiply would run. It needs no GPU, and reads only the alignment of pointers.
Status gpu_explain(Explanation *explanation, const Hardware *hardware, const Problem *problem,
                   const PlanOptions *options);

// That plan's estimated time and its workspace, at less cost.
Status gpu_estimate(double *seconds, int64_t *workspace_bytes, const Hardware *hardware,
                    const Problem *problem, const PlanOptions *options);
