#include "cuda/plan/candidate.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "cuda/plan/arithmetic.h"
#include "cuda/plan/parts/parts.h"
#include "cuda/plan/run_steps.h"

bool method_add_steps(Plan *plan, const Problem *problem, const Method *method, const Method *fallback) {
  if (!method->family) {
    add_finish_step(plan, problem, &problem->sums, problem->sums.data != NULL, 0);
    return true;
  }
  const Multiply multiply = multiply_of(method, problem);
  return (multiply.parts > 1 ? partial_add_steps : method->source->add_steps)(plan, &multiply, method,
                                                                              fallback);
}

bool candidate_add_steps(Plan *plan, const Problem *problem, const Candidate *candidate) {
  return candidate->scheme ? candidate->scheme->add_steps(plan, problem, candidate)
                           : method_add_steps(plan, problem, &candidate->method, &candidate->fallback);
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
  if (method->part_depth < problem->k)
    (void)snprintf(parts, sizeof parts, "_parts%" PRId64, DIVIDE_UP(problem->k, method->part_depth));
  (void)snprintf(name, GPU_NAME_BYTES, "%s_%s_%dx%d%s%s%s%s%s", method->family->name,
                 arithmetics[method->arithmetic].name, tile->rows, tile->columns, variant,
                 method->schedule->suffix,
                 (const char *[]){"", "_packa", "_packb", "_packed"}[method->repacks],
                 (const char *[]){"", "_copya", "_copyb"}[method->copies], parts);
}
