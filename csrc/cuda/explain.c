// Tells what the planner would do, and runs nothing.
#include <stdlib.h>

#include "cuda/gpu.h"
#include "cuda/plan/planner.h"

Status gpu_estimate(double *seconds, int64_t *workspace_bytes, const Hardware *hardware,
                    const Problem *problem, const PlanOptions *options) {
  Problem oriented = *problem;
  planner_orient(&oriented);
  Candidate chosen;
  TRY(planner_choose(&chosen, hardware, &oriented, options));
  *seconds = chosen.seconds, *workspace_bytes = chosen.workspace_bytes;
  return STATUS_OK;
}

static Status explain_steps(Explanation *explanation, const Hardware *hardware, const Problem *problem,
                            const Candidate *chosen) {
  Plan plan = plan_for_weighing(hardware);
  plan.steps = aligned_alloc(_Alignof(Step), chosen->step_count * sizeof(Step));
  if (!plan.steps) return fail(STATUS_MEMORY_ERROR, "out of host memory while planning");
  plan.defines = true;
  (void)candidate_add_steps(&plan, problem, chosen);
  explanation->step_count = MINIMUM(plan.step_count, GPU_MOST_STEPS);
  for (int i = 0; i < explanation->step_count; i++) {
    const Step *step = &plan.steps[i];
    explanation->steps[i].name = step->name;
    explanation->steps[i].blocks = step->blocks;
    explanation->steps[i].threads = step->threads;
    explanation->steps[i].shared_bytes = step->shared_bytes;
    memcpy(explanation->steps[i].definitions, step->definitions, step->definitions_length + 1);
  }
  free(plan.steps);
  return STATUS_OK;
}

Status gpu_explain(Explanation *explanation, const Hardware *hardware, const Problem *problem,
                   const PlanOptions *options) {
  Problem oriented = *problem;
  planner_orient(&oriented);
  Candidate chosen, candidates[GPU_MOST_CANDIDATES];
  TRY(planner_choose(&chosen, hardware, &oriented, options));
  candidate_name(explanation->kernel, &oriented, &chosen);
  explanation->seconds = chosen.seconds, explanation->workspace_bytes = chosen.workspace_bytes;
  explanation->candidate_count =
      planner_candidates(candidates, GPU_MOST_CANDIDATES, hardware, &oriented, options->workspace_limit);
  for (int i = 0; i < explanation->candidate_count; i++) {
    candidate_name(explanation->candidates[i], &oriented, &candidates[i]);
    explanation->candidate_seconds[i] = candidates[i].seconds;
  }
  return explain_steps(explanation, hardware, &oriented, &chosen);
}
