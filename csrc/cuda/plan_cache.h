// Remembers recent problems' methods and kernels, so that a repeated call neither plans nor looks for code.
#pragma once
#include "cuda/device.h"
#include "cuda/plan/planner.h"

// Everything that a plan depends on: of addresses only the alignment, and of alpha and beta only whether they
// are 1.
enum {
  PLAN_KEY_WORDS = 24 + 6 * (2 + PROBLEM_MOST_RESULT_VIEWS) + PROGRAM_MOST_INSTRUCTIONS + GPU_NAME_BYTES / 8
};
typedef struct {
  int length;
  int64_t words[PLAN_KEY_WORDS];
} PlanKey;

typedef struct {
  Candidate candidate;
  CUfunction functions[PLAN_MOST_STEPS];
} KnownPlan;

void plan_key_make(PlanKey *key, const Device *device, Problem *problem, const PlanOptions *options);
bool plan_cache_find(KnownPlan *known, const PlanKey *key);
void plan_cache_store(const PlanKey *key, const KnownPlan *known);
