// The CPU back end.
#pragma once
#include "core/monitor.h"
#include "core/problem.h"
#include "core/status.h"

enum { CPU_MOST_CANDIDATES = 8 };

typedef struct {
  const char *kernel;  // The one that would run.
  const char *candidates[CPU_MOST_CANDIDATES];
  int candidate_count;
  int64_t workspace_bytes;
  double seconds;  // An estimate from the shapes, types and hardware, for choosing between CPU and GPU.
} CpuExplanation;

// `kernel` is NULL or one of the problem's candidates; any other name is a STATUS_VALUE_ERROR that lists
// them.
Status cpu_explain(CpuExplanation *explanation, const Problem *problem, const char *kernel);
Status cpu_multiply(const Problem *problem, const char *kernel, const Monitor *monitor);

// The instruction set in use, after CGEMM_CPU_ISA.
const char *cpu_instruction_set(void);

// How many times as much as one thread so many get done.
double cpu_threads_worth(int threads);
