// Remembers what was planned for recent problems, so that a repeated call neither plans nor looks for code.
#pragma once
#include "core/reduction.h"
#include "cuda/device.h"
#include "cuda/plan/options.h"

// What is planned: a problem's launches, those of its stand-in alone, how one on the host is streamed, or
// whether a panel's multiply reduces it.
typedef enum { PLANNED_LAUNCHES, PLANNED_STAND_INS, PLANNED_STREAMING, PLANNED_CONDENSING } Planned;

enum { PLAN_VALUE_BYTES = 3072 };

typedef struct {
  size_t length;
  ALIGNED(8)
  char bytes[sizeof(Problem) + 2 * sizeof(Coding) + PROGRAM_MOST_INSTRUCTIONS * sizeof(Instruction) +
             MOST_REDUCERS * sizeof(Reducer) + GPU_NAME_BYTES + 32];
} PlanKey;

// The key is the bytes of the `outline`. Whoever plans from that alone cannot depend on what the key lacks.
// The outline's codings lie in the key.
void plan_key_make(PlanKey *key, Problem *outline, const Problem *problem, Planned planned,
                   const Device *device, const PlanOptions *options);

bool plan_cache_find(void *value, const PlanKey *key);
void plan_cache_store(const PlanKey *key, const void *value, size_t bytes);
