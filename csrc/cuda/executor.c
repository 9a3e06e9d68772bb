// The executor: compiles a plan's kernels, takes its workspace once, and launches its steps.
#include <stdlib.h>

#include "cuda/compiler.h"
#include "cuda/gpu.h"
#include "cuda/plan/planner.h"
#include "cuda/plan/run_steps.h"
#include "cuda/plan_cache.h"
#include "cuda/stream.h"
#include "cuda/tensor_map.h"

typedef struct {
  Candidate candidate;
  CUfunction functions[PLAN_MOST_STEPS];
} KnownPlan;

static Status load_functions(CUfunction *functions, const Device *device, const Plan *plan) {
  Specialization kernels[PLAN_MOST_STEPS];
  for (int i = 0; i < plan->step_count; i++) {
    const Step *step = &plan->steps[i];
    // Launches of one kernel may ask for different amounts.
    const int shared_bytes = step->shared_bytes ? device->hardware.block_shared_bytes : 0;
    kernels[i] =
        (Specialization){.name = step->name, .definitions = step->definitions, .shared_bytes = shared_bytes};
  }
  TRY(compiler_load(device, kernels, plan->step_count));
  for (int i = 0; i < plan->step_count; i++) functions[i] = kernels[i].function;
  return STATUS_OK;
}

// From Hopper on, every kernel waits for the one before it by itself, after its prologue. A graph can
// describe that only from CUDA 12.3.
static Status may_start_early(bool *may, const Device *device, CUstream stream) {
  bool capturing = false;
  *may = device->hardware.generation >= 90;
  if (*may && driver.version < 12030) TRY(stream_is_capturing(&capturing, stream));
  if (capturing) *may = false;
  return STATUS_OK;
}

static Status launch(CUstream stream, Step *step, CUfunction function, bool starts_early) {
  if (step->blocks > INT32_MAX)
    return fail(STATUS_VALUE_ERROR, "the result has too many elements for one GPU launch");
  for (int i = 0; i < MAP_COUNT; i++)
    if (step->maps[i].rank)
      TRY(tensor_map_encode(&STEP_PARAMETERS(step, HopperParameters)->maps[i], &step->maps[i]));

  CUlaunchAttribute attributes[2];
  unsigned count = 0;
  if (starts_early)
    attributes[count++] = (CUlaunchAttribute){.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                                              .value.programmaticStreamSerializationAllowed = 1};
  if (step->cluster > 1)
    attributes[count++] = (CUlaunchAttribute){.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                                              .value.clusterDim = {step->cluster, 1, 1}};
  const CUlaunchConfig configuration = {(unsigned)step->blocks, 1,      1,          step->threads, 1, 1,
                                        step->shared_bytes,     stream, attributes, count};
  void *parameters[] = {&step->parameters};
  return driver_check(driver.launch_kernel(&configuration, function, parameters, NULL), "launching a kernel");
}

// Every kernel is compiled before the first is launched, so that a failure to compile writes nothing.
static Status run_steps(const Device *device, CUstream stream, const Plan *plan, CUfunction *functions) {
  if (plan->defines) TRY(load_functions(functions, device, plan));
  bool starts_early;
  TRY(may_start_early(&starts_early, device, stream));
  for (int i = 0; i < plan->step_count; i++) TRY(launch(stream, &plan->steps[i], functions[i], starts_early));
  return STATUS_OK;
}

static Status run_method(const Device *device, CUstream stream, const Problem *problem, KnownPlan *known,
                         bool loaded, char *workspace) {
  Step few[3];  // Enough for most calls, which then allocate nothing on the host.
  const int count = known->candidate.step_count;
  Plan plan = {.hardware = &device->hardware, .defines = !loaded, .workspace = workspace};
  plan.steps = count <= COUNT_OF(few) ? few : aligned_alloc(_Alignof(Step), count * sizeof(Step));
  if (!plan.steps) return fail(STATUS_MEMORY_ERROR, "out of host memory while planning");
  const bool suits = candidate_add_steps(&plan, problem, &known->candidate) && plan.step_count == count;
  const Status status = suits ? run_steps(device, stream, &plan, known->functions)
                              : fail(STATUS_CUDA_ERROR,
                                     "the kernel that was planned does not suit this product. Try another "
                                     "`kernel`, and report this");
  if (count > COUNT_OF(few)) free(plan.steps);
  return status;
}

Status gpu_multiply(const Device *device, CUstream stream, const Problem *problem, const PlanOptions *options,
                    const Allocator *allocator) {
  Problem oriented = *problem;
  planner_orient(&oriented);
  for (PlanOptions within = *options;;) {
    PlanKey key;
    KnownPlan known;
    Problem outline;
    plan_key_make(&key, &outline, &oriented, PLANNED_LAUNCHES, device, &within);
    const bool found = plan_cache_find(&known, &key);
    if (!found) TRY(planner_choose(&known.candidate, &device->hardware, &outline, &within));

    const int64_t bytes = known.candidate.workspace_bytes;
    char *workspace = NULL;
    const Status status = bytes ? allocator->allocate(allocator->context, bytes, &workspace) : STATUS_OK;
    if (status == STATUS_MEMORY_ERROR && !within.kernel) {
      within.workspace_limit = bytes / 4;
      continue;
    }
    TRY(status);
    TRY(run_method(device, stream, &oriented, &known, found, workspace));
    if (!found)
      plan_cache_store(&key, &known,
                       offsetof(KnownPlan, functions) + known.candidate.step_count * sizeof(CUfunction));
    return STATUS_OK;
  }
}

Status gpu_copy(const Device *device, CUstream stream, const MatrixView *to, const MatrixView *from,
                const Batch *batch) {
  Step step;
  CUfunction function = NULL;
  Plan plan = {.hardware = &device->hardware, .steps = &step, .defines = true};
  add_pack_step(&plan, to, from, batch);
  return run_steps(device, stream, &plan, &function);
}
