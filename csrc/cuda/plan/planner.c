#include "cuda/plan/planner.h"

#include <stdio.h>

#include "cuda/plan/arithmetic.h"
#include "cuda/plan/forms.h"
#include "cuda/plan/scheme_search.h"

enum {
  PART_GRANULE = 128,  // A multiple of every stage's depth.
  MOST_PARTS = 2048,
  MOST_VARIANTS = 4,
};

typedef struct {
  const Hardware *hardware;
  const Problem *problem;
  int64_t workspace_limit;
  Candidate *candidates;  // The best so far, in order.
  int count, most;
} Search;

void planner_orient(Problem *problem) {
  if (!view_is_row_major(&problem->out)) problem_transpose(problem);
}

static void consider(Search *search, const Method *method) {
  Plan plan = plan_for_weighing(search->hardware);
  if (!method_add_steps(&plan, search->problem, method)) return;
  if (plan.workspace_bytes > search->workspace_limit || plan.step_count > PLAN_MOST_STEPS) return;
  int place = search->count;
  if (search->count < search->most) search->count++;
  for (; place > 0 && search->candidates[place - 1].seconds > plan.seconds; place--)
    if (place < search->most) search->candidates[place] = search->candidates[place - 1];
  if (place < search->most)
    search->candidates[place] = (Candidate){*method, plan.seconds, plan.workspace_bytes, plan.step_count};
}

// Tries the whole depth, and the cuts of it that fill a half, one, two or three waves of blocks.
static void consider_parts(Search *search, Method method) {
  const Problem *problem = search->problem;
  Multiply whole = {.problem = problem,
                    .tile = method.tile,
                    .parts = 1,
                    .triangle = method.triangle,
                    .arithmetic = method.arithmetic,
                    .sum_type = problem->sum_type};
  const int64_t units = multiply_units(&whole),
                capacity = method.family->capacity(search->hardware, method.tile);
  const int64_t deepest = arithmetic_deepest_part(method.arithmetic, problem);
  const int64_t wishes[] = {1, capacity / 2 / units, capacity / units, 2 * capacity / units,
                            3 * capacity / units};
  int64_t tried = 0;
  for (int i = 0; i < COUNT_OF(wishes); i++) {
    if (i >= 3 && wishes[i] > 8) break;
    const int64_t wish = MAXIMUM(MINIMUM(wishes[i], MOST_PARTS), 1);
    method.part_depth = MINIMUM(ROUND_UP(DIVIDE_UP(problem->k, wish), PART_GRANULE), deepest);
    const int64_t parts = DIVIDE_UP(problem->k, method.part_depth);
    if (parts != tried) consider(search, &method);
    tried = parts;
  }
}

static bool tile_is_wasteful(const Tile *tile, const Problem *problem) {
  return (tile->rows > 64 && problem->m <= tile->rows / 2) ||
         (tile->columns > 64 && problem->n <= tile->columns / 4);
}

static bool is_worth_copying(const Problem *problem, const Method *method) {
  return method->family->has_copiers &&
         view_rows_are_crowded(method->copies == COPIES_A ? &problem->a : &problem->b);
}

// A tile's variants, with their parts and packs, would crowd the list: only the best few stay.
static void consider_variants(Search *search, Method method) {
  Candidate best[MOST_VARIANTS];
  Search variants = *search;
  variants.candidates = best, variants.count = 0, variants.most = MINIMUM(search->most, COUNT_OF(best));
  for (method.repacks = 0; method.repacks < 4; method.repacks++)
    for (method.copies = COPIES_NEITHER; method.copies <= COPIES_B; method.copies++)
      if (!method.copies || is_worth_copying(search->problem, &method)) consider_parts(&variants, method);
  for (int i = 0; i < variants.count; i++) consider(search, &best[i].method);
}

static void consider_family(Search *search, Method method) {
  const Problem *problem = search->problem;
  if (!arithmetic_serves(method.arithmetic, search->hardware, problem) ||
      !method.family->offers(search->hardware, problem, method.arithmetic))
    return;
  // Mirrored sums come out the same by themselves, unless they add their cross terms in a different order.
  const bool gram = problem_is_gram(problem) && problem->m > 1;
  const bool must_mirror =
      gram && (method.arithmetic == ARITHMETIC_SPLIT || TYPE_IS_COMPLEX(problem->sum_type));
  for (int i = 0; i < method.family->tile_count; i++) {
    method.tile = &method.family->tiles[i];
    if (!(method.tile->arithmetics >> method.arithmetic & 1) || tile_is_wasteful(method.tile, problem))
      continue;
    for (int triangle = must_mirror; triangle <= gram; triangle++) {
      method.triangle = triangle;
      consider_variants(search, method);
    }
  }
}

// The split's native step reads the operands as they are, with the best tile that any size of epilogue
// allows.
static void choose_native_step(Method *method, const Search *search) {
  double best = INFINITY;
  for (int arithmetic = ARITHMETIC_SCALAR; arithmetic <= ARITHMETIC_DOUBLE; arithmetic++)
    for (int i = 0; i < portable_family.tile_count; i++) {
      const Method native = {.family = &portable_family,
                             .tile = &portable_family.tiles[i],
                             .arithmetic = arithmetic,
                             .part_depth = search->problem->k,
                             .triangle = problem_is_gram(search->problem)};
      // Small tiles compile fastest, and spread a few marked cells over many multiprocessors.
      if (native.tile->rows != native.tile->columns || native.tile->rows > 64 ||
          !(native.tile->arithmetics >> arithmetic & 1))
        continue;
      Plan plan = plan_for_weighing(search->hardware);
      if (!arithmetic_serves(arithmetic, search->hardware, search->problem) ||
          !method_add_steps(&plan, search->problem, &native))
        continue;
      if (plan.seconds < best)
        best = plan.seconds, method->native_tile = native.tile, method->native_arithmetic = arithmetic;
    }
}

static void consider_scheme(Search *search, const Scheme *scheme) {
  Method proposals[MOST_PROPOSALS];
  const int count =
      scheme_propose(proposals, scheme, search->hardware, search->problem, search->workspace_limit);
  for (int i = 0; i < count; i++) consider(search, &proposals[i]);
}

int planner_candidates(Candidate *candidates, int most, const Hardware *hardware, const Problem *problem,
                       int64_t workspace_limit) {
  static const Family *const families[] = {&hopper_family, &portable_family, &direct_family, &outer_family};
  // Whatever the caller allows, most of the GPU is left to the operands.
  Search search = {hardware,   problem, MINIMUM(workspace_limit, hardware->memory_bytes / 3),
                   candidates, 0,       most};
  Method method = {0};
  if (problem->k == 0) {
    consider(&search, &method);
    return search.count;
  }
  if (arithmetic_serves(ARITHMETIC_SPLIT, hardware, problem)) choose_native_step(&method, &search);
  // A scheme differs in more than speed, so a full list keeps places for it.
  if (most > MOST_PROPOSALS) search.most -= MOST_PROPOSALS;
  for (int family = 0; family < COUNT_OF(families); family++)
    for (method.arithmetic = 0; method.arithmetic < ARITHMETIC_COUNT; method.arithmetic++) {
      method.family = families[family];
      consider_family(&search, method);
    }
  search.most = most;
  consider_scheme(&search, &residue_scheme);
  consider_scheme(&search, &slice_scheme);
  return search.count;
}

Status planner_choose(Candidate *chosen, const Hardware *hardware, const Problem *problem,
                      const PlanOptions *options) {
  if (!options->kernel && planner_candidates(chosen, 1, hardware, problem, options->workspace_limit))
    return STATUS_OK;
  if (!options->kernel) return fail(STATUS_CUDA_ERROR, "no kernel fits this GPU's shared memory");
  Candidate candidates[GPU_MOST_CANDIDATES];
  const int count =
      planner_candidates(candidates, GPU_MOST_CANDIDATES, hardware, problem, options->workspace_limit);
  char names[1024] = "";
  for (int i = 0, length = 0; i < count; i++) {
    char name[GPU_NAME_BYTES];
    method_name(name, problem, &candidates[i].method);
    *chosen = candidates[i];
    if (strcmp(name, options->kernel) == 0) return STATUS_OK;
    if (i < 8) length += snprintf(names + length, sizeof names - length, "%s'%s'", i ? ", " : "", name);
  }
  return fail(STATUS_VALUE_ERROR,
              "kernel '%.100s' is not among this product's candidates, which explain() lists: %s%s",
              options->kernel, names, count > 8 ? ", ..." : "");
}
