// What a job would do, without running it.
#include <stdio.h>

#include "cpu/cpu.h"
#include "cuda/quantized.h"
#include "cuda/reduction.h"
#include "run/grouped_reduction.h"
#include "run/placement.h"
#include "run/run.h"
#include "run/streaming/tiling_choice.h"
#include "run/uploads.h"

typedef struct {
  Problem problem;
  Coding codings[2];
} KeptProblem;

// The shares of a batch differ only in their addresses, so the first speaks for all. So does the largest
// group.
static Status keep_first(void *context, const Problem *problem, Share share) {
  KeptProblem *kept = context;
  if (share.index > 0) return STATUS_OK;
  kept->problem = *problem, kept->problem.codings = kept->codings;
  if (problem_is_coded(problem)) memcpy(kept->codings, problem->codings, sizeof kept->codings);
  return STATUS_OK;
}

static Status explain_cpu(Explanation *explanation, const Problem *problem, const char *kernel) {
  CpuExplanation cpu;
  TRY(cpu_explain(&cpu, problem, kernel));
  (void)snprintf(explanation->kernel, GPU_NAME_BYTES, "%s", cpu.kernel);
  for (int i = 0; i < cpu.candidate_count; i++)
    (void)snprintf(explanation->candidates[i], GPU_NAME_BYTES, "%s", cpu.candidates[i]);
  explanation->candidate_count = cpu.candidate_count, explanation->workspace_bytes = cpu.workspace_bytes;
  return STATUS_OK;
}

static Status explain_gpu(Explanation *explanation, const Hardware *hardware, const Problem *problem,
                          const PlanOptions *options) {
  if (problem->cut.axis && problem->epilogue.reduction)
    return explain_reduced_groups(explanation, hardware, problem, options);
  return (problem->epilogue.reduction ? gpu_explain_reduction : gpu_explain_any)(explanation, hardware,
                                                                                 problem, options);
}

Status run_explain(Explanation *explanation, int *device, Job *job, const Hardware *hardware) {
  const RunOptions *options = &job->options;
  const PlanOptions limits = {.kernel = options->kernel, .workspace_limit = options->memory_limit};
  memset(explanation, 0, sizeof *explanation);
  (void)snprintf(explanation->kernel, GPU_NAME_BYTES, "none");
  job->result.data = role_placeholder(ROLE_OUT);
  if (!job->out) job->product.out = &job->result;
  int64_t bytes = 0;  // Besides the plan's own.
  *device = job->device;
  if (job->device != ON_HOST)
    TRY(uploads_make(&bytes, job, NULL));
  else if (job_redirect_out(job))
    bytes = job->result_bytes;
  if (job->device == ON_HOST && options_insist_on_gpu(options)) TRY(device_resolve(device, options->where));
  if (job->result_bytes == 0) return STATUS_OK;
  KeptProblem first;
  TRY(job_visit(job, keep_first, &first));
  const Problem problem = first.problem;
  if (hardware) return explain_gpu(explanation, hardware, &problem, &limits);

  const Device *gpu = NULL;
  TRY(job->device == ON_HOST ? host_place(&gpu, &problem, job, false) : device_describe(&gpu, job->device));
  *device = gpu ? gpu->ordinal : ON_HOST;
  if (gpu && job->device == ON_HOST)
    return tiling_explain(explanation, &gpu->hardware, &problem, limits.kernel, limits.workspace_limit);
  TRY(gpu ? explain_gpu(explanation, &gpu->hardware, &problem, &limits)
          : explain_cpu(explanation, &problem, limits.kernel));
  explanation->workspace_bytes += bytes;
  return STATUS_OK;
}
