#include "run/run.h"

#include <stdlib.h>

#include "core/threads.h"
#include "cpu/cpu.h"
#include "cuda/background.h"
#include "cuda/memory.h"
#include "cuda/quantized.h"
#include "cuda/reduction.h"
#include "run/grouped_reduction.h"
#include "run/placement.h"
#include "run/transfer/lane.h"
#include "run/uploads.h"

typedef struct {
  Job *job;
  Share share;
  double polled_at;
} HostRun;

static Status poll_share(void *context, int64_t done, int64_t total) {
  const HostRun *run = context;
  return monitor_poll(run->job->monitor, run->share.index * total + done, run->share.count * total);
}

static Status multiply_on_host(void *context, const Problem *problem, Share share) {
  HostRun *run = context;
  Job *job = run->job;
  run->share = share;
  // Shares too short to poll must not add up to a call that cannot be stopped.
  if (share.index > 0 && threads_clock() > run->polled_at + POLL_SECONDS) {
    run->polled_at = threads_clock();
    TRY(monitor_poll(job->monitor, 0, 0));
  }
  if (job->product.groups && problem->k == 0)
    return cpu_multiply(problem, NULL, NULL);  // No kernel suits it.
  const Device *device;
  TRY(host_place(&device, problem, job, true));
  TRY(host_multiply(device, problem, job, &(Monitor){poll_share, run}));
  // A GPU's kernel is for the largest group, which comes first. It need not suit the others.
  if (device && job->product.groups && job->options.kernel)
    job->options.kernel = NULL, job->options.where = device->ordinal;
  return STATUS_OK;
}

static Status run_on_host(Job *job) {
  int ordinal = 0;  // A GPU that is missing is an error for an empty result too.
  if (options_insist_on_gpu(&job->options)) TRY(device_resolve(&ordinal, job->options.where));
  HostRun run = {.job = job};
  if (!job_redirect_out(job)) return job_visit(job, multiply_on_host, &run);
  job->result.data = aligned_alloc(64, ROUND_UP(job->result_bytes, 64));
  if (!job->result.data)
    return fail(STATUS_MEMORY_ERROR, "the result, which out overlaps an input of, cannot be allocated");
  Status status = job_visit(job, multiply_on_host, &run);
  if (status == STATUS_OK) status = run_copy(&job->out->view, &job->result, COPY_ON_HOST, NULL, job->monitor);
  free(job->result.data);
  return status;
}

static Status multiply_on_gpu(void *context, const Problem *problem, Share share) {
  Job *job = context;
  const Groups *groups = job->product.groups;
  const Allocator allocator = queue_allocator(&job->queue);
  const PlanOptions options = {.kernel = job->options.kernel, .workspace_limit = job->options.memory_limit};
  return gpu_multiply_any(job->queue.device, job->stream, problem, &options, &allocator,
                          !groups || share.index == 0);
}

typedef struct {
  Job *job;
  int64_t limit;
  ReductionRoom room;  // For the first band, which is the largest, or for each of a group's.
} GpuRun;

static Status borrow_room(ReductionRoom *room, Queue *queue, const Problem *band, int64_t limit) {
  enum { LEAST_BYTES = 4 << 20 };
  for (;; limit = room->bytes / 2) {
    TRY(reduction_room(room, &queue->device->hardware, band, limit));
    const Status status = queue_reserve(&room->memory, queue, ROOM_OF_REDUCTION, room->bytes);
    if (status != STATUS_MEMORY_ERROR || room->bytes < LEAST_BYTES || room->tally_bytes > room->bytes / 4)
      return status;
  }
}

static Status reduce_on_gpu(void *context, const Problem *band, Share share) {
  GpuRun *run = context;
  Job *job = run->job;
  const int64_t limit = run->limit;
  if (!band->epilogue.reduction) return multiply_on_gpu(job, band, (Share){1, 2});  // Rows past the groups.
  if (share.index == 0 || job->product.groups) TRY(borrow_room(&run->room, &job->queue, band, limit));
  const Allocator allocator = queue_allocator(&job->queue);
  const char *kernel = job->product.groups && share.index > 0 ? NULL : job->options.kernel;
  return gpu_reduce(job->queue.device, job->stream, band, &run->room,
                    &(PlanOptions){.kernel = kernel, .workspace_limit = limit}, &allocator);
}

static Status reduce_groups_on_gpu(void *context, const Problem *problem, Share share) {
  (void)share;
  GpuRun *run = context;
  if (run->limit < INT64_MAX) run->limit /= 2;
  return reduce_groups(run->job, problem, reduce_on_gpu, run);
}

static Status run_on_gpu(Job *job) {
  Queue *queue = &job->queue;
  int64_t bytes = 0;
  queue_add(queue, job->out->stream);
  TRY(queue_begin(queue));
  TRY(uploads_make(&bytes, job, queue));
  const ProblemVisitor reduce =
      job->product.groups && job->product.groups->on_gpu ? reduce_groups_on_gpu : reduce_on_gpu;
  TRY(job->product.reduction
          ? job_visit(job, reduce, &(GpuRun){.job = job, .limit = job->options.memory_limit})
          : job_visit(job, multiply_on_gpu, job));
  if (job->product.out != &job->result) return STATUS_OK;
  return run_copy(&job->out->view, &job->result, job->out->device == ON_HOST ? COPY_DOWNLOAD : COPY_ON_GPU,
                  queue, job->monitor);
}

Status run_open(Job *job) {
  if (job->device == ON_HOST) return STATUS_OK;
  TRY(queue_open(&job->queue, job->device, job->stream, job->options.stream != NULL));
  for (int i = 0; i < job->array_count; i++) queue_add(&job->queue, job->arrays[i]->stream);
  const Status status = uploads_check_capture(job);
  return status == STATUS_OK ? status : run_close(job, status);
}

Status run_multiply(Job *job) {
  TRY(job->device == ON_HOST ? run_on_host(job) : run_on_gpu(job));
  const char *failure = job->warn ? background_failure() : NULL;
  return failure ? job->warn(failure) : STATUS_OK;
}

Status run_close(Job *job, Status status) {
  return job->device == ON_HOST ? status : queue_close(&job->queue, status);
}

Status run_gemm(Job *job) {
  TRY(job_locate(job));
  TRY(job_check(job));
  TRY(run_open(job));
  return run_close(job, run_multiply(job));
}

typedef struct {
  Contest *contest;
  const Job *job;
  double further_seconds;
} Challenge;

static Status challenge(void *context, const Problem *problem, Share share) {
  (void)share;
  const Challenge *given = context;
  return host_contest(given->contest, problem, given->job, given->further_seconds);
}

Status run_if_gpu_wins(Contest *contest, Job *job, double further_seconds) {
  *contest = GPU_LOSES;
  TRY(job_check(job));
  const Product *product = &job->product;
  for (int i = 0; i < job->array_count; i++)
    if (job_reads(job, job->arrays[i]) && product_clobbers(product, &job->arrays[i]->view)) return STATUS_OK;
  return product_visit(product, challenge, &(Challenge){contest, job, further_seconds});
}

Status run_release_memory(void) {
  if (!driver_is_open()) return STATUS_OK;
  const CUstreamCaptureMode mode = driver_relax_capture();
  Status status = lanes_release();
  if (status == STATUS_OK) status = memory_trim();
  driver_restore_capture(mode);
  return status;
}
