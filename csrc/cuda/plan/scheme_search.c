#include "cuda/plan/scheme_search.h"

#include "cuda/plan/planner.h"

enum {
  LEAST_LINES = 16,       // With fewer, cutting the other operand takes longer than any native product.
  SMALLEST_SIDE = 128,    // Of a panel.
  EFFICIENT_SIDE = 2048,  // Only a workspace limit makes them smaller.
  MEMORY_SHARE = 12,      // Panels shrink until they take no more than one such part of the GPU's memory.
  SHORTLIST = 8,
};

static int64_t halved(int64_t side) {
  return ROUND_UP(DIVIDE_UP(side, 2), side > 1024 ? 256 : SMALLEST_SIDE);
}

static bool few_enough(const Extent *panel, const Problem *problem, const Scheme *scheme) {
  const Extent whole = problem_extent(problem);
  const int64_t results = DIVIDE_UP(whole.matrices, panel->matrices) * DIVIDE_UP(whole.rows, panel->rows) *
                          DIVIDE_UP(whole.columns, panel->columns);
  return results * DIVIDE_UP(whole.depth, panel->depth) <= scheme->most_panels;
}

// Fewer matrices cost nothing. Then panels get wide rather than tall, since a is cut again for each column
// of them.
static bool shrink_panels(Method *method, const Problem *problem, int64_t least_side) {
  Extent panel = method->panel;
  if (panel.matrices > 1)
    panel.matrices = DIVIDE_UP(panel.matrices, 2);
  else if (panel.rows > least_side && (panel.rows > panel.columns / 4 || panel.columns <= least_side))
    panel.rows = halved(panel.rows);
  else if (panel.columns > least_side)
    panel.columns = halved(panel.columns);
  else
    return false;
  if (!few_enough(&panel, problem, method->scheme)) return false;
  method->panel = panel;
  return true;
}

// What would run without the scheme.
static bool choose_native(Method *method, const Hardware *hardware, const Problem *problem, int64_t room) {
  Problem native = *problem;
  native.precision = PRECISION_NATIVE;
  Candidate candidates[SHORTLIST];
  const int count = planner_candidates(candidates, SHORTLIST, hardware, &native, room);
  for (int i = 0; i < count; i++) {
    const Method *found = &candidates[i].method;
    if (found->family != &portable_family) continue;
    method->native_tile = found->tile, method->native_arithmetic = found->arithmetic;
    method->native_part_depth = found->part_depth;
    method->native_repacks = found->repacks, method->native_triangle = found->triangle;
    return true;
  }
  return false;
}

int scheme_propose(Method proposals[MOST_PROPOSALS], const Scheme *scheme, const Hardware *hardware,
                   const Problem *problem, int64_t workspace_limit) {
  if (MINIMUM(problem->m, problem->n) < LEAST_LINES || !scheme->serves(problem)) return 0;
  const int64_t usable = workspace_limit - workspace_limit / 16;  // The rest is for the guard.
  const int64_t ample = hardware->memory_bytes / MEMORY_SHARE;
  Method method = {.scheme = scheme, .panel = problem_extent(problem)};
  if (problem->k > scheme->most_depth)
    method.panel.depth =
        ROUND_UP(DIVIDE_UP(problem->k, DIVIDE_UP(problem->k, scheme->most_depth)), SMALLEST_SIDE);
  if (!few_enough(&method.panel, problem, scheme)) return 0;
  Problem product;
  int64_t bytes;
  do {
    Plan plan = plan_for_weighing(hardware);
    product = scheme->typical_product(&plan, problem, &method);
    bytes = plan.workspace_bytes;
  } while (bytes > MINIMUM(usable, ample) &&
           shrink_panels(&method, problem, bytes > usable ? SMALLEST_SIDE : EFFICIENT_SIDE));
  // The native method may pack, but within the same bound.
  const int64_t spare = MINIMUM(usable, bytes > ample ? 2 * bytes : ample) - bytes;
  if (bytes > usable || (scheme->guarded && !choose_native(&method, hardware, problem, spare))) return 0;

  Candidate candidates[SHORTLIST];
  const int found = planner_candidates(candidates, SHORTLIST, hardware, &product, usable - bytes);
  int count = 0;
  for (int i = 0; i < found && count < MOST_PROPOSALS; i++) {
    const Method *inner = &candidates[i].method;
    bool repeated = false;
    for (int j = 0; j < count; j++) repeated |= proposals[j].tile == inner->tile;
    if (repeated) continue;
    method.family = inner->family, method.tile = inner->tile, method.arithmetic = inner->arithmetic;
    method.part_depth = inner->part_depth, method.repacks = inner->repacks, method.triangle = inner->triangle;
    method.copies = inner->copies;
    proposals[count++] = method;
  }
  return count;
}
