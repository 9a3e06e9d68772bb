// For products that go through memory of their own a panel at a time, in a few steps that have no stand-ins.
#pragma once
#include "cuda/gpu.h"

// What a panel of this size needs. `context` is the caller's.
typedef int64_t PanelBytes(const Problem *panel, const void *context);

// Halves the axes whose bits are in `axes` until a panel takes at most `budget`, or can be no smaller.
// Returns what it takes.
int64_t panel_fit(int64_t sizes[AXES], const Problem *problem, unsigned axes, int64_t budget,
                  PanelBytes *bytes_of, const void *context);

// The STATUS_MEMORY_ERROR if that is more than the options allow.
Status panel_check(int64_t bytes, const PlanOptions *options);

enum { PANEL_MOST_STEPS = 5 };

typedef struct {
  Step steps[PANEL_MOST_STEPS];
  Plan plan;
} PanelPlan;

// Starts a plan that records its steps, with `memory` as its workspace.
Plan *panel_plan_open(PanelPlan *panel, const Hardware *hardware, char *memory);

// Waits for its kernels to compile, and queues them.
Status panel_plan_run(Plan *plan, const Device *device, CUstream stream);

// Puts its steps before the explanation's own.
Status panel_plan_explain(Explanation *explanation, const Plan *plan);
