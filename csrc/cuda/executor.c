// The executor: runs a problem's best plan if its kernels are ready, and until then its stand-in.
#include <math.h>
#include <stdlib.h>

#include "cuda/background.h"
#include "cuda/gpu.h"
#include "cuda/launch.h"
#include "cuda/plan/planner.h"
#include "cuda/plan/run_steps.h"
#include "cuda/plan_cache.h"
#include "cuda/stream.h"

atomic_bool gpu_uses_only_stand_ins;
_Atomic int64_t gpu_stand_in_runs;

typedef struct {
  Candidate best, ready;  // The second is the first or its stand-in, and has its functions here.
  int64_t looked_at;      // What background_ended was when the best kernels were last missed, or -1.
  double lost_seconds;    // By its stand-in so far, as estimated.
  // Tiles fitted to a shape are too many to compile for every shape that passes. So at first `best` has a
  // common tile in its place, and this is marked as fitted until it has taken over.
  Candidate fitted;
  double forgone_seconds;  // By that tile so far, as estimated.
  CUfunction functions[PLAN_MOST_STEPS];
} KnownPlan;
static_assert(sizeof(KnownPlan) <= PLAN_VALUE_BYTES, "the cache holds it");

static const double WORTH_FITTING_SECONDS = 1e-3;

// One call.
typedef struct {
  const Device *device;
  CUstream stream;
  PlanOptions options;
  const Tally *tally;  // NULL unless the multiply reduces.
  bool waits;          // For the best kernels, since its stand-in found no room.
  Problem problem, outline;
  KnownPlan known;
} Execution;

// A graph would replay its stand-in for ever.
static Status choose_urgency(Urgency *urgency, CUstream stream) {
  const char *setting = getenv("CGEMM_BACKGROUND_COMPILE");
  bool waits = !gpu_uses_only_stand_ins && setting && strcmp(setting, "0") == 0;
  if (!waits && stream != CU_STREAM_LEGACY) TRY(stream_is_capturing(&waits, stream));
  *urgency = waits ? COMPILE_NOW : COMPILE_IN_BACKGROUND;
  return STATUS_OK;
}

// Makes the candidate the ready one, if all its kernels can be had. So a failure to compile writes nothing.
static Status try_candidate(bool *taken, Execution *run, const Candidate *candidate, Urgency urgency) {
  Step *steps;
  CUfunction functions[PLAN_MOST_STEPS];
  TRY(candidate_define(&steps, &run->device->hardware, &run->outline, candidate));
  const Status status = steps_load(functions, taken, run->device, steps, candidate->step_count, urgency);
  free(steps);
  if (status != STATUS_OK || !*taken) return status;
  run->known.ready = *candidate;
  memcpy(run->known.functions, functions, candidate->step_count * sizeof(CUfunction));
  return STATUS_OK;
}

static int64_t stand_in_limit(const Execution *run) {
  return MAXIMUM(run->options.workspace_limit, run->options.stand_in_limit);
}

static Status meet_new_problem(Execution *run, Urgency urgency) {
  KnownPlan *known = &run->known;
  const Hardware *hardware = &run->device->hardware;
  TRY(planner_choose(&known->best, hardware, &run->outline, &run->options));
  Candidate common, stand_in;
  bool taken = false;
  known->fitted.method.fitted = false, known->forgone_seconds = 0, known->looked_at = -1;
  if (urgency != COMPILE_NOW && !run->options.kernel && !gpu_uses_only_stand_ins &&
      planner_choose_common(&common, &known->best, hardware, &run->outline, run->options.workspace_limit)) {
    TRY(try_candidate(&taken, run, &known->best, COMPILE_NOTHING));
    if (taken) return STATUS_OK;
    known->fitted = known->best, known->best = common;
  }
  if (urgency == COMPILE_NOW ||
      !candidate_stand_in(&stand_in, &known->best, hardware, &run->outline, stand_in_limit(run)))
    return try_candidate(&taken, run, &known->best, COMPILE_NOW);
  known->lost_seconds = 0;
  known->looked_at = run->options.defers ? -1 : background_ended();
  if (!gpu_uses_only_stand_ins)
    TRY(try_candidate(&taken, run, &known->best, run->options.defers ? COMPILE_NOTHING : urgency));
  return taken ? STATUS_OK : try_candidate(&taken, run, &stand_in, COMPILE_NOW);
}

static Status replace_stand_in(Execution *run, Urgency urgency) {
  KnownPlan *known = &run->known;
  bool taken;
  if (urgency == COMPILE_NOW || known->ready.workspace_bytes > stand_in_limit(run))
    return try_candidate(&taken, run, &known->best, COMPILE_NOW);
  if (gpu_uses_only_stand_ins) return STATUS_OK;
  // The background is starved or broken. If this compile fails too, that is reported from there.
  known->lost_seconds += known->ready.seconds - known->best.seconds;
  if (known->lost_seconds > 2 * COMPILE_SECONDS) {
    known->lost_seconds = -INFINITY;
    const Status status = try_candidate(&taken, run, &known->best, COMPILE_NOW);
    return status == STATUS_CUDA_ERROR ? STATUS_OK : status;
  }
  const int64_t looked_at = known->looked_at;
  known->looked_at = background_ended();
  return looked_at == known->looked_at ? STATUS_OK : try_candidate(&taken, run, &known->best, urgency);
}

static Status replace_common_tile(Execution *run, Urgency urgency) {
  KnownPlan *known = &run->known;
  known->forgone_seconds += known->best.seconds - known->fitted.seconds;
  if (urgency != COMPILE_NOW) {
    if (known->ready.general) return replace_stand_in(run, urgency);
    const int64_t looked_at = known->looked_at;
    known->looked_at = known->forgone_seconds < WORTH_FITTING_SECONDS ? -1 : background_ended();
    if (known->looked_at < 0 || looked_at == known->looked_at) return STATUS_OK;
  }
  bool taken;
  TRY(try_candidate(&taken, run, &known->fitted, urgency));
  if (taken) known->best = known->fitted, known->fitted.method.fitted = false;
  return STATUS_OK;
}

// Whether another plan with the same bits is to replace the ready one.
static bool is_provisional(const KnownPlan *known) {
  return known->ready.general || known->fitted.method.fitted;
}

static Status prepare(Execution *run) {
  PlanKey key;
  KnownPlan *known = &run->known;
  plan_key_make(&key, &run->outline, &run->problem,
                gpu_uses_only_stand_ins ? PLANNED_STAND_INS : PLANNED_LAUNCHES, run->device, &run->options);
  const bool is_known = plan_cache_find(known, &key);
  if (is_known && !is_provisional(known)) return STATUS_OK;
  Urgency urgency = COMPILE_NOW;
  if (!run->waits) TRY(choose_urgency(&urgency, run->stream));
  TRY((!is_known                     ? meet_new_problem
       : known->fitted.method.fitted ? replace_common_tile
                                     : replace_stand_in)(run, urgency));
  plan_cache_store(&key, known,
                   offsetof(KnownPlan, functions) + known->ready.step_count * sizeof(CUfunction));
  return STATUS_OK;
}

static Status launch_ready(Execution *run, char *workspace) {
  Step few[3];  // Enough for most calls, which then allocate nothing on the host.
  const Candidate *ready = &run->known.ready;
  const int count = ready->step_count;
  Plan plan = {.hardware = &run->device->hardware, .workspace = workspace, .tally = run->tally};
  plan.steps = count <= COUNT_OF(few) ? few : aligned_alloc(_Alignof(Step), count * sizeof(Step));
  if (!plan.steps) return fail(STATUS_MEMORY_ERROR, "out of host memory while planning");
  if (ready->general) gpu_stand_in_runs++;
  const Status status = candidate_add_steps(&plan, &run->problem, ready) && plan.step_count == count
                            ? steps_launch(run->device, run->stream, plan.steps, run->known.functions, count)
                            : fail(STATUS_CUDA_ERROR,
                                   "the kernel that was planned does not suit this product. Try another "
                                   "`kernel`, and report this");
  if (count > COUNT_OF(few)) free(plan.steps);
  return status;
}

Status gpu_multiply_reducing(const Device *device, CUstream stream, const Problem *problem,
                             const Tally *tally, const PlanOptions *options, const Allocator *allocator) {
  Execution run;  // No initialiser, which would clear several kilobytes.
  run.device = device, run.stream = stream, run.options = *options, run.waits = false, run.problem = *problem;
  run.tally = tally;
  if (!tally) planner_orient(&run.problem);
  for (;;) {
    TRY(prepare(&run));
    const int64_t bytes = run.known.ready.workspace_bytes;
    char *workspace = NULL;
    const Status status = bytes ? allocator->allocate(allocator->context, bytes, &workspace) : STATUS_OK;
    if (status == STATUS_OK) return launch_ready(&run, workspace);
    if (status != STATUS_MEMORY_ERROR || ((options->kernel || tally) && !run.known.ready.general))
      return status;
    // Another plan would have other bits, so a stand-in first gives way to the kernels that it stands for.
    if (!is_provisional(&run.known)) run.options.workspace_limit = bytes / 4;
    run.waits = true;
  }
}

Status gpu_multiply(const Device *device, CUstream stream, const Problem *problem, const PlanOptions *options,
                    const Allocator *allocator) {
  return gpu_multiply_reducing(device, stream, problem, NULL, options, allocator);
}

Status gpu_multiply_panel(const Device *device, CUstream stream, const Problem *panel,
                          const PlanOptions *options, const Allocator *allocator) {
  PlanOptions own = *options;
  double seconds;
  int64_t bytes;
  if (own.kernel && gpu_estimate(&seconds, &bytes, &device->hardware, panel, &own) != STATUS_OK)
    own.kernel = NULL;
  return gpu_multiply(device, stream, panel, &own, allocator);
}

Status gpu_copy(const Device *device, CUstream stream, const MatrixView *to, const MatrixView *from,
                const Batch *batch) {
  Step step;
  CUfunction function = NULL;
  Urgency urgency;
  TRY(choose_urgency(&urgency, stream));
  bool general = gpu_uses_only_stand_ins;
  for (bool loaded = false; !loaded; general = true) {
    Plan plan = {.hardware = &device->hardware, .steps = &step, .defines = true, .general = general};
    add_pack_step(&plan, to, from, batch);
    TRY(steps_load(&function, &loaded, device, &step, 1, general ? COMPILE_NOW : urgency));
  }
  return steps_launch(device, stream, &step, &function, 1);
}
