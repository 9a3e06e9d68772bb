#include "cuda/condenser.h"

#include <stdlib.h>

#include "cuda/launch.h"
#include "cuda/plan/fold_steps.h"
#include "cuda/plan/planner.h"
#include "cuda/plan/search.h"
#include "cuda/plan_cache.h"

enum { MOST_STEPS = 4 };  // Two packs or a split, the multiply, any fallback, and the gather.

typedef struct {
  Candidate candidate;  // With no steps, where the sums are to be stored.
  CUfunction functions[MOST_STEPS];
} KnownCondenser;

static bool find_best(Candidate *best, const Hardware *hardware, const Problem *panel, int64_t limit) {
  Shortlist list = {hardware, panel, MINIMUM(limit, hardware->memory_bytes / 3), best, 1, 0, NULL};
  shortlist_search(&list);
  return list.count > 0;
}

static bool is_named(const Candidate *candidate, const Problem *panel, const char *kernel) {
  char name[GPU_NAME_BYTES];
  candidate_name(name, panel, candidate);
  return strcmp(name, kernel) == 0;
}

static bool is_chosen(const Candidate *best, const Hardware *hardware, const Problem *panel,
                      const PlanOptions *options) {
  if (options->kernel) return is_named(best, panel, options->kernel);
  Problem product = *panel;
  problem_redirect_sums(&product, &panel->out);
  product.out.data = role_placeholder(ROLE_OUT);
  double seconds = 0;
  int64_t bytes = 0;
  return gpu_estimate(&seconds, &bytes, hardware, &product, options) != STATUS_OK ||
         best->seconds < seconds + fold_seconds(hardware, panel);
}

bool gpu_would_condense(const Hardware *hardware, const Problem *panel, const PlanOptions *options) {
  Candidate best;
  return find_best(&best, hardware, panel, options->workspace_limit) &&
         is_chosen(&best, hardware, panel, options);
}

static Status prepare(KnownCondenser *known, const Device *device, const Problem *panel,
                      const PlanOptions *options) {
  PlanKey key;
  Problem outline;
  plan_key_make(&key, &outline, panel, PLANNED_CONDENSING, device, options);
  if (plan_cache_find(known, &key)) return STATUS_OK;
  Candidate *best = &known->candidate;
  if (find_best(best, &device->hardware, &outline, options->workspace_limit) &&
      is_chosen(best, &device->hardware, &outline, options)) {
    assert(best->step_count <= MOST_STEPS);
    Step *steps = NULL;
    bool loaded = false;
    TRY(candidate_define(&steps, &device->hardware, &outline, best));
    const Status status = steps_load(known->functions, &loaded, device, steps, best->step_count, COMPILE_NOW);
    free(steps);
    TRY(status);
  } else {
    *known = (KnownCondenser){0};
  }
  plan_cache_store(&key, known, sizeof *known);
  return STATUS_OK;
}

// Its steps take the stack only while it runs.
__attribute__((noinline)) static Status launch(const KnownCondenser *known, Plan plan, const Device *device,
                                               CUstream stream, const Problem *panel) {
  Step steps[MOST_STEPS];
  plan.steps = steps;
  (void)candidate_add_steps(&plan, panel, &known->candidate);  // As for its outline.
  return steps_launch(device, stream, steps, known->functions, plan.step_count);
}

Status gpu_condense(bool *done, const Device *device, CUstream stream, const Problem *panel,
                    const Tally *tally, const PlanOptions *options, const Allocator *allocator) {
  KnownCondenser known;
  TRY(prepare(&known, device, panel, options));
  *done = false;
  if (known.candidate.step_count == 0) return STATUS_OK;
  Plan plan = {.hardware = &device->hardware, .tally = tally};
  const Status status =
      allocator->allocate(allocator->context, known.candidate.workspace_bytes, &plan.workspace);
  if (status != STATUS_OK) return status == STATUS_MEMORY_ERROR && !options->kernel ? STATUS_OK : status;
  *done = true;
  return launch(&known, plan, device, stream, panel);
}

Status gpu_explain_condensing(bool *chosen, Explanation *explanation, const Hardware *hardware,
                              const Problem *panel, const Problem *product, const PlanOptions *options) {
  Candidate best;
  const bool exists = find_best(&best, hardware, panel, options->workspace_limit);
  *chosen = exists && is_chosen(&best, hardware, panel, options);
  PlanOptions stored = *options;
  if (*chosen) stored.kernel = NULL;
  TRY(gpu_explain(explanation, hardware, product, &stored));
  if (!exists) return STATUS_OK;

  const int others = MINIMUM(explanation->candidate_count, GPU_MOST_CANDIDATES - 1),
            place = *chosen ? 0 : others;
  memmove(explanation->candidates + place + 1, explanation->candidates + place,
          (size_t)(others - place) * GPU_NAME_BYTES);
  memmove(explanation->candidate_seconds + place + 1, explanation->candidate_seconds + place,
          (size_t)(others - place) * sizeof(double));
  candidate_name(explanation->candidates[place], panel, &best);
  explanation->candidate_seconds[place] = best.seconds, explanation->candidate_count = others + 1;
  if (!*chosen) return STATUS_OK;
  candidate_name(explanation->kernel, panel, &best);
  explanation->seconds = best.seconds, explanation->workspace_bytes = best.workspace_bytes;
  explanation->step_count = best.step_count;
  free(explanation->steps);
  return candidate_define(&explanation->steps, hardware, panel, &best);
}
