// What a caller may ask of the planner, and the most that it answers.
#pragma once
#include "core/platform.h"

typedef struct {
  const char *kernel;       // NULL, or a candidate's name. One that does not suit is a STATUS_VALUE_ERROR.
  int64_t workspace_limit;  // Bytes; INT64_MAX for none. Some plan always needs none.
  // These change no plan and no bit, only when its kernels are compiled.
  int64_t stand_in_limit;  // The workspace that a stand-in may take, where that is more.
  bool defers;  // Whether the best kernels are worth compiling only for a problem that comes again.
} PlanOptions;

enum { GPU_MOST_CANDIDATES = 96, GPU_NAME_BYTES = 64, GPU_DEFINITIONS_BYTES = 6144 };
