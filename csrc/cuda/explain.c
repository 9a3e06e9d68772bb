// Tells what the planner would do, and runs nothing.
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
  Candidate best = chosen;
  if (gpu_uses_only_stand_ins &&
      !candidate_stand_in(&chosen, &best, hardware, &oriented, options->workspace_limit))
    chosen = best;
  explanation->step_count = chosen.step_count;
  return candidate_define(&explanation->steps, hardware, &oriented, &chosen);
}
