// Lets the module be imported until the planner lands, whose definitions replace these. Then delete this
// file.
#pragma GCC diagnostic ignored "-Wunused-parameter"
#include "cuda/gpu.h"

#define PENDING(name, ...)                                              \
  __attribute__((weak)) Status name(__VA_ARGS__) {                      \
    return fail(STATUS_CUDA_ERROR, "the GPU planner is not built yet"); \
  }

PENDING(gpu_multiply, const Device *d, CUstream s, const Problem *p, const PlanOptions *o, const Allocator *a)
PENDING(gpu_copy, const Device *d, CUstream s, const MatrixView *t, const MatrixView *f, const Batch *b)
PENDING(gpu_explain, GpuExplanation *e, const Hardware *h, const Problem *p, const PlanOptions *o)
PENDING(gpu_estimate, double *s, int64_t *w, const Hardware *h, const Problem *p, const PlanOptions *o)
