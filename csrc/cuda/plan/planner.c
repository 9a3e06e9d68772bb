#include "cuda/plan/planner.h"

#include <stdio.h>

#include "cuda/plan/arithmetic.h"
#include "cuda/plan/forms.h"
#include "cuda/plan/parts/parts.h"
#include "cuda/plan/schemes/proposals.h"

void planner_orient(Problem *problem) {
  if (!view_is_row_major(&problem->out) && !CUTS_LINES(problem->cut.axis)) problem_transpose(problem);
}

// Whatever the caller allows, most of the GPU is left to the operands.
static Shortlist empty_list(Candidate *candidates, int most, const Hardware *hardware, const Problem *problem,
                            int64_t workspace_limit) {
  return (Shortlist){hardware, problem, MINIMUM(workspace_limit, hardware->memory_bytes / 3), candidates,
                     .most = most};
}

int planner_candidates(Candidate *candidates, int most, const Hardware *hardware, const Problem *problem,
                       int64_t workspace_limit) {
  // A scheme differs in more than speed, so a full list keeps places for it.
  Shortlist list = empty_list(candidates, most > MOST_PROPOSALS ? most - MOST_PROPOSALS : most, hardware,
                              problem, workspace_limit);
  shortlist_search(&list);
  if (problem->cut.axis) return list.count;
  list.most = most;
  scheme_propose(&list, &residue_scheme);
  scheme_propose(&list, &slice_scheme);
  return list.count;
}

bool planner_choose_common(Candidate *common, const Candidate *fitted, const Hardware *hardware,
                           const Problem *problem, int64_t workspace_limit) {
  Shortlist list = empty_list(common, 1, hardware, problem, workspace_limit);
  shortlist_search_common(&list, fitted);
  return list.count > 0;
}

Status planner_choose(Candidate *chosen, const Hardware *hardware, const Problem *problem,
                      const PlanOptions *options) {
  if (!options->kernel && planner_candidates(chosen, 1, hardware, problem, options->workspace_limit))
    return STATUS_OK;
  if (!options->kernel && (problem_is_coded(problem) || problem->cut.axis))  // These may all need workspace.
    return fail(STATUS_MEMORY_ERROR,
                "memory_limit, or the GPU's free memory, leaves no kernel room for its workspace");
  if (!options->kernel) return fail(STATUS_CUDA_ERROR, "no kernel fits this GPU's shared memory");
  Shortlist named = empty_list(chosen, 1, hardware, problem, options->workspace_limit);
  named.name = options->kernel;
  shortlist_search(&named);
  if (named.count) return STATUS_OK;
  Candidate candidates[GPU_MOST_CANDIDATES];  // Schemes are found only among these.
  const int count =
      planner_candidates(candidates, GPU_MOST_CANDIDATES, hardware, problem, options->workspace_limit);
  char names[1024] = "";
  for (int i = 0, length = 0; i < count; i++) {
    char name[GPU_NAME_BYTES];
    candidate_name(name, problem, &candidates[i]);
    *chosen = candidates[i];
    if (strcmp(name, options->kernel) == 0) return STATUS_OK;
    if (i < 8) length += snprintf(names + length, sizeof names - length, "%s'%s'", i ? ", " : "", name);
  }
  return fail(STATUS_VALUE_ERROR,
              "kernel '%.100s' is not among those that can make this product. explain() lists the best: %s%s",
              options->kernel, names, count > 8 ? ", ..." : "");
}

// One without a suffix is told by its arithmetic.
static bool is_named(const Source *source, const char *kernel) {
  return strstr(kernel,
                source->suffix ? source->suffix : arithmetics[__builtin_ctz(source->arithmetics)].name);
}

bool planner_reads_codes(const Hardware *hardware, const Problem *problem, const char *kernel) {
  Method fallback;
  for (int i = 0; i < COUNT_OF(sources); i++)
    if (sources[i]->reads_codes && (!kernel || is_named(sources[i], kernel)) &&
        sources[i]->serves(&fallback, hardware, problem))
      return true;
  return false;
}
