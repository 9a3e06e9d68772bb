// Products whose operands and result are all in host memory: where they run, and running them there.
#pragma once
#include "core/monitor.h"
#include "cuda/gpu.h"

enum { HOST_ANYWHERE = -3, HOST_CURRENT_GPU = -2, HOST_CPU = -1 };

typedef struct {
  int where;             // One of the above, or a GPU's ordinal.
  const char *kernel;    // NULL, or a candidate. With HOST_ANYWHERE, the back end that has it runs.
  int64_t memory_limit;  // Bytes of GPU memory, workspace included; INT64_MAX for none.
} HostOptions;

typedef struct {
  const Device *device;  // NULL for the CPU. Described, and perhaps not yet open.
  const char *warning;   // NULL, or the text of a RuntimeWarning, which is handed out once in a process.
} Placement;

// Chooses from shapes, types and hardware. It is cheap, and starts nothing, for a small product.
Status host_place(Placement *placement, const Problem *problem, const HostOptions *options);

// Runs the product where it was placed, and returns when `out` is written. With HOST_ANYWHERE, a GPU that
// turns out to be full or broken leaves it to the CPU, and the warning is set anew. It needs no current
// context. `monitor` may be NULL.
Status host_multiply(Placement *placement, const Problem *problem, const HostOptions *options,
                     const Monitor *monitor);

// For a product placed on a GPU: the plan of its first panel, but with the `seconds` of the whole call, and
// all its GPU memory, panels included, as `workspace_bytes`. It needs no GPU.
Status host_explain(GpuExplanation *explanation, const Hardware *hardware, const Problem *problem,
                    const HostOptions *options);

// Gives back all cached GPU and pinned memory that no call is using. It never starts CUDA.
Status host_release_memory(void);
