// The way in: plan a problem, then explain the plan or run it.
#include "cpu/cpu.h"

#include <stdlib.h>

#include "core/threads.h"
#include "cpu/decode.h"
#include "cpu/processor.h"
#include "cpu/reduction.h"
#include "cpu/tile.h"

static const char *const ROUTE_NAMES[ROUTE_COUNT] = {"cpu_packed", "cpu_direct", "cpu_dot"};
static const char DECODE_NAME[] = "cpu_decode";

// What a core sustains of the model's ideal cycles, and what the memory of a whole machine delivers.
static const double CYCLES_PER_SECOND = 2.2e9, BYTES_PER_SECOND = 5e10;

// What each further thread adds. Most CPUs, in the system's count, are halves of a core.
static const double HELPER_SHARE = 0.55;

static Status make_plan(CpuPlan *plan, const Problem *problem, const char *kernel) {
  TRY(processor_check());
  Route route = kernel ? 0 : ROUTE_ANY;
  while (route < ROUTE_COUNT && strcmp(kernel, ROUTE_NAMES[route]) != 0) route++;
  if (kernel && route == ROUTE_COUNT)
    return fail(STATUS_VALUE_ERROR, "kernel '%.80s' is not one of the candidates on the CPU: %s, %s, %s",
                kernel, ROUTE_NAMES[0], ROUTE_NAMES[1], ROUTE_NAMES[2]);
  cpu_plan(plan, problem, route);
  return STATUS_OK;
}

static bool decodes(const Problem *problem, const char *kernel) {
  return problem_is_coded(problem) && (!kernel || strcmp(kernel, DECODE_NAME) == 0) && decode_suits(problem);
}

double cpu_threads_worth(int threads) {
  return 1 + HELPER_SHARE * (threads - 1);
}

Status cpu_explain(CpuExplanation *explanation, const Problem *problem, const char *kernel) {
  CpuPlan plan;
  const bool decoding = decodes(problem, kernel);
  TRY(make_plan(&plan, problem, decoding ? NULL : kernel));
  if (decoding) plan.cycles = decode_cycles(problem);
  const double result_bytes = (double)batch_count(&problem->batch) * (double)problem->m * (double)problem->n *
                              TYPE_BYTES(problem->out.type);
  // By the hardware and not the thread setting, which must not move a product to the GPU and change its bits.
  const int workers = plan_useful_workers(&plan, threads_allowed());
  *explanation =
      (CpuExplanation){.kernel = ROUTE_NAMES[plan.route],
                       .candidates = {ROUTE_NAMES[0], ROUTE_NAMES[1], ROUTE_NAMES[2]},
                       .candidate_count = ROUTE_COUNT,
                       .workspace_bytes = plan_partial_bytes(&plan, problem) +
                                          (plan.needs_scratch ? (int64_t)plan.workers * SCRATCH_BYTES : 0),
                       .seconds = plan.cycles / cpu_threads_worth(workers) / CYCLES_PER_SECOND +
                                  result_bytes / BYTES_PER_SECOND};
  explanation->workspace_bytes += plan.workers * plan_expanded_bytes(&plan, problem);
  if (decodes(problem, NULL)) explanation->candidates[explanation->candidate_count++] = DECODE_NAME;
  if (decoding) explanation->kernel = DECODE_NAME, explanation->workspace_bytes = decode_bytes(problem);
  if (problem->epilogue.reduction) explanation->workspace_bytes += cpu_tally_bytes(problem, &plan);
  return STATUS_OK;
}

static Status multiply_in_tiles(const Problem *problem, const char *kernel, const Monitor *monitor) {
  CpuPlan plan;
  TRY(make_plan(&plan, problem, kernel));
  if (problem->epilogue.reduction) return cpu_reduce(problem, &plan, monitor);
  const bool stacked = problem->batch.sizes[0] > 1;
  if (!plan.transposed && !stacked) return schedule_and_run(problem, &plan, monitor);
  Problem arranged = *problem;
  if (plan.transposed) problem_transpose(&arranged);
  if (stacked) stack_align(&arranged, &plan);
  return schedule_and_run(&arranged, &plan, monitor);
}

static Status multiply_by_decoding(const Problem *problem, const Monitor *monitor) {
  TRY(processor_check());
  char *sums = malloc(decode_bytes(problem));
  if (!sums) return fail(STATUS_MEMORY_ERROR, "the sums of a few rows cannot be allocated");
  Problem finishing = *problem;
  Status status = decode_multiply(&finishing, sums, monitor);
  if (status == STATUS_OK) status = multiply_in_tiles(&finishing, NULL, NULL);
  free(sums);
  return status;
}

Status cpu_multiply(const Problem *problem, const char *kernel, const Monitor *monitor) {
  return decodes(problem, kernel) ? multiply_by_decoding(problem, monitor)
                                  : multiply_in_tiles(problem, kernel, monitor);
}

const char *cpu_instruction_set(void) {
  return processor()->set.name;
}
