#include "run/placement.h"

#include <stdatomic.h>
#include <stdio.h>

#include "core/threads.h"
#include "cpu/cpu.h"
#include "cuda/compiler.h"
#include "cuda/plan/forms.h"
#include "run/streaming/pipeline.h"
#include "run/streaming/tiling_choice.h"

// No CPU takes long over this many multiply-adds, so they need no estimate.
static const double FEW_MULTIPLY_ADDS = 1 << 18;

// No GPU saves enough of a shorter time to be worth starting CUDA for, nor is any link faster than this.
static const double SHORTEST_GPU_SECONDS = 0.5e-3, FASTEST_LINK = 55e9;

static const double COPIED_BYTES_PER_SECOND = 6e9;  // By one thread, to or from pinned memory.

// A near tie goes to the CPU, which compiles nothing and leaves the GPU to others.
static const double GPU_MARGIN = 1.15;

// Every byte passes through a thread on its way. Like the CPU's estimate, this ignores the thread setting.
static double copy_seconds(double bytes) {
  return bytes / fmin(FASTEST_LINK, COPIED_BYTES_PER_SECOND * cpu_threads_worth(threads_allowed()));
}

// What the best GPU would need just to get the data and give it back.
static double least_gpu_seconds(const Problem *problem) {
  const Batch *batch = &problem->batch;
  const double a = view_bytes(&problem->a, batch), b = view_bytes(&problem->b, batch);
  const double up = problem->a.data == problem->b.data ? fmax(a, b) : a + b;
  return fmax(SHORTEST_GPU_SECONDS, copy_seconds(up + view_bytes(&problem->out, batch)));
}

// To start CUDA, open a context and pin the first memory.
static const double START_SECONDS = 0.5;

// Whether the products so far would, with one that saves `seconds`, have paid for the start. The sum is of
// estimates, so the same calls always move at the same point.
static bool is_worth_starting(double seconds, bool will_run) {
  static _Atomic int64_t forgone_microseconds;
  const int64_t saved = (int64_t)(fmin(seconds, START_SECONDS) * 1e6);
  const int64_t before = will_run ? atomic_fetch_add(&forgone_microseconds, saved) : forgone_microseconds;
  return (double)(before + saved) >= START_SECONDS * 1e6 || device_next_open(NULL);
}

// The current GPU, if it should finish within `cpu_seconds`.
static Status try_gpu(const Device **chosen, const Problem *problem, const RunOptions *options,
                      double cpu_seconds, bool will_run) {
  static atomic_bool has_no_compiler;  // Looking for one again would be slow.
  if (has_no_compiler) return fail(STATUS_CUDA_ERROR, "no NVRTC serves it: `python -m cgemm info` says why");
  const Device *device;
  TRY(device_choose(&device, RUN_ON_CURRENT_GPU));
  Tiling tiling;
  Nest nest;
  const Status tiled = tiling_recall(&tiling, &nest, device, problem, options->kernel, options->memory_limit);
  if (tiled != STATUS_OK) return tiled == STATUS_MEMORY_ERROR ? STATUS_OK : tiled;
  if (fmax(tiling.seconds, copy_seconds(tiling.moved_bytes)) * GPU_MARGIN > cpu_seconds) return STATUS_OK;
  const Status checked = compiler_check(NULL, device);
  if (checked == STATUS_CUDA_ERROR) has_no_compiler = true;
  TRY(checked);
  Device *opened;
  if (will_run) TRY(device_open(&opened, device->ordinal));
  *chosen = device;
  return STATUS_OK;
}

static Status warn_once(const Job *job) {
  static atomic_bool warned;
  char warning[2048];
  if (!job->warn || driver_finds_no_gpu() || atomic_exchange(&warned, true)) return STATUS_OK;
  (void)snprintf(warning, sizeof warning, "cgemm cannot use the GPU, and runs on the CPU: %s",
                 status_message());
  return job->warn(warning);
}

Status host_place(const Device **device, const Problem *problem, const Job *job, bool will_run) {
  const RunOptions *options = &job->options;
  *device = NULL;
  const Reduction *reduction = problem->epilogue.reduction;
  if (options->where == RUN_ON_CPU || (reduction && reduction->length == 0)) return STATUS_OK;
  if (options->where != RUN_ANYWHERE) return device_choose(device, options->where);
  const double work =
      (double)problem->m * (double)problem->n * (double)problem->k * (double)batch_count(&problem->batch);
  if (!options->kernel && work <= FEW_MULTIPLY_ADDS) return STATUS_OK;
  CpuExplanation cpu;
  if (cpu_explain(&cpu, problem, options->kernel) != STATUS_OK)
    cpu.seconds = INFINITY;  // The kernel may be a GPU's. With no GPU, the CPU gets to say what is wrong.
  else if (options->kernel || least_gpu_seconds(problem) * GPU_MARGIN > cpu.seconds)
    return STATUS_OK;
  else if (!is_worth_starting(cpu.seconds - least_gpu_seconds(problem) * GPU_MARGIN, will_run))
    return STATUS_OK;
  const Status status = try_gpu(device, problem, options, cpu.seconds, will_run);
  return status == STATUS_CUDA_ERROR || status == STATUS_MEMORY_ERROR ? warn_once(job) : status;
}

Status host_multiply(const Device *placed, const Problem *problem, const Job *job, const Monitor *monitor) {
  const RunOptions *options = &job->options;
  if (!placed) return cpu_multiply(problem, options->kernel, monitor);
  Device *device;
  TRY(device_open(&device, placed->ordinal));
  const bool may_retreat = options->where == RUN_ANYWHERE && !options->kernel;
  CpuExplanation cpu = {.seconds = INFINITY};
  if (may_retreat) TRY(cpu_explain(&cpu, problem, NULL));
  bool wrote = false;
  const Status status = pipeline_multiply(device, problem, options, cpu.seconds, monitor, &wrote);
  // Once some of the result is written, a `c` that shares its memory is lost.
  if (!may_retreat || wrote || (status != STATUS_MEMORY_ERROR && status != STATUS_CUDA_ERROR)) return status;
  if (status == STATUS_CUDA_ERROR) TRY(warn_once(job));
  return cpu_multiply(problem, NULL, monitor);
}

// Another library may be faster than the estimate of cgemm's own kernels, and must be clearly beaten.
static const double RIVAL_SHARE = 0.75;

Status host_contest(Contest *contest, const Problem *problem, const Job *job, double further_seconds) {
  CpuExplanation cpu;
  TRY(cpu_explain(&cpu, problem, NULL));
  const double rival_seconds = cpu.seconds * RIVAL_SHARE - further_seconds;
  const double saved_seconds = rival_seconds - least_gpu_seconds(problem) * GPU_MARGIN;
  if (saved_seconds <= 0) return STATUS_OK;
  if (!is_worth_starting(saved_seconds, true)) {
    *contest = GPU_NOT_WORTH_STARTING;
    return STATUS_OK;
  }
  const Device *device = NULL;
  TRY(try_gpu(&device, problem, &job->options, rival_seconds, true));
  if (!device) return STATUS_OK;
  *contest = GPU_WINS;
  bool wrote = false;
  return pipeline_multiply(device, problem, &job->options, rival_seconds, job->monitor, &wrote);
}
