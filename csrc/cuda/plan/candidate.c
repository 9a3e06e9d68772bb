#include "cuda/plan/candidate.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "cuda/plan/arithmetic.h"
#include "cuda/plan/coded_steps.h"
#include "cuda/plan/parts/parts.h"
#include "cuda/plan/run_steps.h"

Method method_generalized(const Method *method, const Problem *problem) {
  Method general = *method;
  general.repacks = 0, general.copies = COPIES_NEITHER;
  if (method->source->has_dense_bits) general.source = &dense_source;
  if (method->source->generalize)
    method->source->generalize(&general);
  else if (method->family->generalize)
    method->family->generalize(&general, problem);
  for (int i = COUNT_OF(schedules) - 1; i >= 0; i--)
    if (schedules[i]->offers(problem, &general))
      general.schedule = schedules[i], general.sink = schedules[i]->sink;
  return general;
}

static void add_starts_step(Plan *plan, const Problem *problem, const Method *method) {
  const Problem tiled = source_tiled(method->source, problem);
  const Multiply multiply = multiply_of(method, &tiled);
  groups_add_starts_step(plan, &tiled, &multiply);
}

bool method_add_steps(Plan *plan, const Problem *problem, const Method *method, const Method *fallback) {
  if (!method->family) {
    if (CUTS_LINES(problem->cut.axis)) groups_add_starts_step(plan, problem, NULL);
    add_finish_step(plan, problem, &problem->sums, problem->sums.data != NULL, 0);
    return true;
  }
  if (problem->epilogue.reduction) return condense_add_steps(plan, problem, method, fallback);
  Method general[2];
  Problem expanded;
  if (plan->general && method->source->has_dense_bits) {
    expanded = *problem, problem = &expanded;
    add_factor_expansions(plan, &expanded);
  }
  if (plan->general) {
    general[0] = method_generalized(method, problem), method = &general[0];
    if (fallback && fallback->family)
      general[1] = method_generalized(fallback, problem), fallback = &general[1];
  }
  Problem turned;
  if (method->sink == &turned_sink) turned = *problem, problem_transpose(&turned), problem = &turned;
  const Multiply multiply = multiply_of(method, problem);
  if (problem->cut.axis) add_starts_step(plan, problem, method);
  if (method->schedule->add_steps) return method->schedule->add_steps(plan, &multiply, method, fallback);
  return (multiply.parts > 1 || plan->general ? partial_add_steps : method->source->add_steps)(
      plan, &multiply, method, fallback);
}

bool candidate_add_steps(Plan *plan, const Problem *problem, const Candidate *candidate) {
  plan->general = candidate->general;
  if (!candidate->scheme) return method_add_steps(plan, problem, &candidate->method, &candidate->fallback);
  // Integer sums end in a finish step anyway.
  if (!plan->general || TYPE_IS_INTEGER(problem->sum_type))
    return candidate->scheme->add_steps(plan, problem, candidate);
  const MatrixView sums =
      plan_reserve_matrices(plan, problem->sum_type, problem->m, problem->n, &problem->batch, NULL);
  Problem plain = *problem;
  problem_redirect_sums(&plain, &sums);
  if (!candidate->scheme->add_steps(plan, &plain, candidate)) return false;
  add_finish_step(plan, problem, &sums, 1, 0);
  return true;
}

bool candidate_weigh(Candidate *candidate, const Hardware *hardware, const Problem *problem) {
  Plan plan = plan_for_weighing(hardware);
  if (!candidate_add_steps(&plan, problem, candidate)) return false;
  candidate->seconds = plan.seconds, candidate->workspace_bytes = plan.workspace_bytes;
  candidate->step_count = plan.step_count;
  return plan.step_count <= PLAN_MOST_STEPS;
}

bool candidate_stand_in(Candidate *stand_in, const Candidate *best, const Hardware *hardware,
                        const Problem *problem, int64_t limit) {
  *stand_in = *best;
  stand_in->general = true;
  if (!candidate_weigh(stand_in, hardware, problem)) return false;
  // Where the best finds no room another plan runs, with other bits. So the stand-in must find none either.
  stand_in->workspace_bytes = MAXIMUM(stand_in->workspace_bytes, best->workspace_bytes);
  return stand_in->seconds < best->seconds + COMPILE_SECONDS &&
         stand_in->workspace_bytes <= MINIMUM(limit, best->workspace_bytes + hardware->memory_bytes / 8);
}

Status candidate_define(Step **steps, const Hardware *hardware, const Problem *problem,
                        const Candidate *candidate) {
  Plan plan = plan_for_weighing(hardware);
  plan.defines = true;
  plan.steps = *steps = aligned_alloc(_Alignof(Step), candidate->step_count * sizeof(Step));
  if (!plan.steps) return fail(STATUS_MEMORY_ERROR, "out of host memory while planning");
  (void)candidate_add_steps(&plan, problem, candidate);  // As when it was weighed.
  return STATUS_OK;
}

void candidate_name(char name[GPU_NAME_BYTES], const Problem *problem, const Candidate *candidate) {
  const Method *method = &candidate->method;
  const Tile *tile = method->tile;
  if (!method->family) {
    (void)snprintf(name, GPU_NAME_BYTES, "finish");
    return;
  }
  const char *variant = tile->variant ? tile->variant : "";
  if (candidate->scheme) {
    (void)snprintf(name, GPU_NAME_BYTES, "%s_%s_%dx%d%s", candidate->scheme->name, method->family->name,
                   tile->rows, tile->columns, variant);
    return;
  }
  char parts[32] = "";
  if (method->part_depth < problem->k && !method->schedule->head_depth)
    (void)snprintf(parts, sizeof parts, "_parts%" PRId64, DIVIDE_UP(problem->k, method->part_depth));
  (void)snprintf(name, GPU_NAME_BYTES, "%s_%s_%dx%d%s%s%s%s%s%s%s", method->family->name,
                 arithmetics[method->arithmetic].name, tile->rows, tile->columns,
                 method->source->suffix ? method->source->suffix : "", variant,
                 method->sink == &turned_sink ? "_turned" : method->schedule->suffix,
                 (const char *[]){"", "_packa", "_packb", "_packed"}[method->repacks],
                 (const char *[]){"", "_copya", "_copyb"}[method->copies], parts,
                 problem->epilogue.reduction ? "_reducing" : "");
}

int64_t candidate_parts_in_name(const char *name) {
  const char *suffix = strstr(name, "_parts");
  return suffix ? strtoll(suffix + strlen("_parts"), NULL, 10) : 1;
}
