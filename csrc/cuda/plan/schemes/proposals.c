#include "cuda/plan/schemes/proposals.h"

enum {
  LEAST_LINES = 16,       // With fewer, cutting the other operand takes longer than any native product.
  SMALLEST_SIDE = 128,    // Of a panel.
  EFFICIENT_SIDE = 2048,  // Only a workspace limit makes them smaller.
  MEMORY_SHARE = 12,      // Panels shrink until they take no more than one such part of the GPU's memory.
  SHORTLIST = 5,
};

static int64_t halved(int64_t side) {
  return ROUND_UP(DIVIDE_UP(side, 2), side > 1024 ? 256 : SMALLEST_SIDE);
}

static bool few_enough(const int64_t panel[AXES], const Problem *problem, const Scheme *scheme) {
  double panels = 1;
  for (int axis = 0; axis < AXES; axis++)
    panels *= ceil((double)problem->extents[axis] / (double)panel[axis]);
  return panels <= scheme->most_panels;
}

// Fewer matrices, along the batch's slowest axis, cost nothing. Then panels get wide rather than tall, since
// a is cut again for each column of them.
static bool shrink_panels(Candidate *candidate, const Problem *problem, int64_t least_side) {
  int axis = AXES - 1;
  while (axis > AXIS_BATCH && problem->extents[axis] == 1) axis--;
  int64_t *panel = candidate->panel;
  const int64_t rows = panel[AXIS_M], columns = panel[AXIS_N];
  if (panel[axis] == 1)
    axis = rows > least_side && (rows > columns / 4 || columns <= least_side) ? AXIS_M : AXIS_N;
  const int64_t before = panel[axis];
  if (axis == AXIS_N && columns <= least_side) return false;
  panel[axis] = axis >= AXIS_BATCH ? DIVIDE_UP(before, 2) : halved(before);
  if (few_enough(panel, problem, candidate->scheme)) return true;
  panel[axis] = before;
  return false;
}

// What runs where the guard refuses.
static bool choose_fallback(Method *fallback, const Hardware *hardware, const Problem *problem,
                            int64_t room) {
  Candidate best;
  Shortlist list = {hardware, problem, room, &best, .most = 1, .family = &portable_family};
  shortlist_search(&list);
  if (list.count) *fallback = best.method;
  return list.count > 0;
}

void scheme_propose(Shortlist *list, const Scheme *scheme) {
  const Hardware *hardware = list->hardware;
  const Problem *problem = list->problem;
  if (problem->k == 0 || MINIMUM(problem->m, problem->n) < LEAST_LINES || !scheme->serves(problem)) return;
  const int64_t usable = list->workspace_limit - list->workspace_limit / 16;  // The rest is for the guard.
  const int64_t ample = hardware->memory_bytes / MEMORY_SHARE;
  Candidate proposal = {.scheme = scheme};
  memcpy(proposal.panel, problem->extents, sizeof proposal.panel);
  if (problem->k > scheme->most_depth)
    proposal.panel[AXIS_K] =
        ROUND_UP(DIVIDE_UP(problem->k, DIVIDE_UP(problem->k, scheme->most_depth)), SMALLEST_SIDE);
  if (!few_enough(proposal.panel, problem, scheme)) return;
  Problem product;
  int64_t bytes;
  do {
    Plan plan = plan_for_weighing(hardware);
    product = scheme->typical_product(&plan, problem, &proposal);
    bytes = plan.workspace_bytes;
  } while (bytes > MINIMUM(usable, ample) &&
           shrink_panels(&proposal, problem, bytes > usable ? SMALLEST_SIDE : EFFICIENT_SIDE));
  // The fallback may pack, but within the same bound.
  const int64_t spare = MINIMUM(usable, bytes > ample ? 2 * bytes : ample) - bytes;
  if (bytes > usable || (scheme->guarded && !choose_fallback(&proposal.fallback, hardware, problem, spare)))
    return;

  Candidate candidates[SHORTLIST];
  Shortlist inner = {hardware, &product, usable - bytes, candidates, .most = SHORTLIST};
  shortlist_search(&inner);
  for (int i = 0, count = 0; i < inner.count && count < MOST_PROPOSALS; i++) {
    int first = 0;
    while (candidates[first].method.tile != candidates[i].method.tile) first++;
    if (first < i) continue;
    proposal.method = candidates[i].method, count++;
    shortlist_consider(list, &proposal);
  }
}
