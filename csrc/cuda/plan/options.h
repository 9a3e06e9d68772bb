// What a caller may ask of the planner, and the most that it answers.
#pragma once
#include "core/platform.h"

typedef struct {
  const char *kernel;       // NULL, or a candidate; any other name is a STATUS_VALUE_ERROR that lists them.
  int64_t workspace_limit;  // Bytes; INT64_MAX for none. Some plan always needs none.
} PlanOptions;

enum { GPU_MOST_CANDIDATES = 96, GPU_NAME_BYTES = 64, GPU_DEFINITIONS_BYTES = 6144 };
