#include "cuda/panels.h"

#include <inttypes.h>
#include <stdlib.h>

#include "cuda/launch.h"

static int64_t bytes_at(const int64_t sizes[AXES], const Problem *problem, PanelBytes *bytes_of,
                        const void *context) {
  Problem panel = *problem;
  problem_cut(&panel, (int64_t[AXES]){0}, sizes);
  return bytes_of(&panel, context);
}

// Tiles want long lines, so a short axis is halved only if that saves much more.
int64_t panel_fit(int64_t sizes[AXES], const Problem *problem, unsigned axes, int64_t budget,
                  PanelBytes *bytes_of, const void *context) {
  enum { LONG_AXIS = 1024 };
  memcpy(sizes, problem->extents, sizeof problem->extents);
  for (;;) {
    const int64_t bytes = bytes_at(sizes, problem, bytes_of, context);
    if (bytes <= budget) return bytes;
    int chosen = -1;
    double best = -1;
    for (int axis = AXES - 1; axis >= 0; axis--) {
      const int64_t size = sizes[axis];
      if (!(axes >> axis & 1) || size == 1) continue;
      sizes[axis] = 1;
      const bool matters = bytes_at(sizes, problem, bytes_of, context) < bytes;
      sizes[axis] = DIVIDE_UP(size, 2);
      const double gain = (double)(bytes - bytes_at(sizes, problem, bytes_of, context)) *
                          (double)(axis >= AXIS_BATCH ? LONG_AXIS : MINIMUM(size, LONG_AXIS));
      sizes[axis] = size;
      if (matters && gain > best) best = gain, chosen = axis;
    }
    if (chosen < 0) return bytes;
    sizes[chosen] = DIVIDE_UP(sizes[chosen], 2);
  }
}

Status panel_check(int64_t bytes, const PlanOptions *options) {
  if (bytes <= options->workspace_limit) return STATUS_OK;
  return fail(STATUS_MEMORY_ERROR,
              "memory_limit leaves %" PRId64 " bytes, but the smallest panel takes %" PRId64,
              options->workspace_limit, bytes);
}

Plan *panel_plan_open(PanelPlan *panel, const Hardware *hardware, char *memory) {
  panel->plan = (Plan){.hardware = hardware, .steps = panel->steps, .defines = true, .workspace = memory};
  return &panel->plan;
}

Status panel_plan_run(Plan *plan, const Device *device, CUstream stream) {
  CUfunction functions[PANEL_MOST_STEPS];
  bool loaded = false;
  TRY(steps_load(functions, &loaded, device, plan->steps, plan->step_count, COMPILE_NOW));
  return steps_launch(device, stream, plan->steps, functions, plan->step_count);
}

Status panel_plan_explain(Explanation *explanation, const Plan *plan) {
  const int count = plan->step_count + explanation->step_count;
  Step *steps = aligned_alloc(_Alignof(Step), MAXIMUM(count, 1) * sizeof(Step));
  if (!steps) return fail(STATUS_MEMORY_ERROR, "out of host memory while planning");
  for (int i = 0; i < count; i++)
    steps[i] = i < plan->step_count ? plan->steps[i] : explanation->steps[i - plan->step_count];
  free(explanation->steps);
  explanation->steps = steps, explanation->step_count = count;
  return STATUS_OK;
}
