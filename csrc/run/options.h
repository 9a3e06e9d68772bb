// What a caller may choose about where and how a product runs.
#pragma once
#include "cuda/driver.h"

enum { RUN_ANYWHERE = -3, RUN_ON_CURRENT_GPU = -2, RUN_ON_CPU = -1 };

typedef struct {
  int where;             // One of the above, or a GPU's ordinal.
  const char *kernel;    // NULL, or a candidate. With RUN_ANYWHERE, the back end that has it runs.
  int64_t memory_limit;  // Bytes of GPU memory, workspace included; INT64_MAX for none.
  CUstream stream;       // For arrays on a GPU; NULL for their own.
} RunOptions;

#define RUN_DEFAULTS ((RunOptions){.where = RUN_ANYWHERE, .memory_limit = INT64_MAX})

INLINE bool options_insist_on_gpu(const RunOptions *options) {
  return options->where != RUN_ON_CPU && options->where != RUN_ANYWHERE;
}
