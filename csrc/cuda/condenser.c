#include "cuda/condenser.h"

#include <stdlib.h>

#include "cuda/plan/fold_steps.h"
#include "cuda/plan/planner.h"
#include "cuda/plan/search.h"
#include "cuda/plan_cache.h"

static bool find_best(Candidate *best, const Hardware *hardware, const Problem *panel,
                      const PlanOptions *options, const char *name) {
  Shortlist list = {hardware, panel,     MINIMUM(options->workspace_limit, hardware->memory_bytes / 3),
                    best,     .most = 1, .name = name};
  shortlist_search(&list);
  return list.count > 0;
}

// The one that the caller names, or else the best if it is faster than storing and folding the sums.
static bool choose(Candidate *best, const Hardware *hardware, const Problem *panel,
                   const PlanOptions *options) {
  if (!find_best(best, hardware, panel, options, options->kernel)) return false;
  if (options->kernel) return true;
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
  return choose(&best, hardware, panel, options);
}

Status gpu_condense(bool *done, const Device *device, CUstream stream, const Problem *panel,
                    const Tally *tally, const PlanOptions *options, const Allocator *allocator) {
  PlanKey key;
  Problem outline;
  plan_key_make(&key, &outline, panel, PLANNED_CONDENSING, device, options);
  if (!plan_cache_find(done, &key)) {
    *done = gpu_would_condense(&device->hardware, &outline, options);
    plan_cache_store(&key, done, sizeof *done);
  }
  if (!*done) return STATUS_OK;
  const Status status = gpu_multiply_reducing(device, stream, panel, tally, options, allocator);
  *done = status == STATUS_OK;
  return status == STATUS_MEMORY_ERROR && !options->kernel ? STATUS_OK : status;
}

Status gpu_explain_condensing(bool *chosen, Explanation *explanation, const Hardware *hardware,
                              const Problem *panel, const Problem *product, const PlanOptions *options) {
  Candidate best;
  *chosen = choose(&best, hardware, panel, options);
  const bool exists = *chosen || find_best(&best, hardware, panel, options, NULL);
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
  Candidate stand_in;
  if (gpu_uses_only_stand_ins &&
      candidate_stand_in(&stand_in, &best, hardware, panel, options->workspace_limit))
    best = stand_in;
  explanation->step_count = best.step_count;
  free(explanation->steps);
  return candidate_define(&explanation->steps, hardware, panel, &best);
}
