#include "run/streaming/pipeline.h"

#include <stdlib.h>

#include "cpu/conclude.h"
#include "cuda/memory.h"
#include "cuda/reduction.h"
#include "cuda/stream.h"
#include "run/streaming/tiling_choice.h"
#include "run/transfer/lane.h"
#include "run/transfer/staging.h"

enum { STEPS_AHEAD = 32 };

// Room on the GPU for one panel.
typedef struct {
  char *address;
  int64_t key[AXES];
  int64_t last_step;  // The latest to use it; -1 while it is empty.
  Transfer download;  // If it holds results.
} Slot;

typedef struct {
  PanelStep step;
  Slot *slots[ROLES];       // NULL for the operands that it does not use.
  Transfer uploads[ROLES];  // Of the panels that no earlier step left in a slot.
} PipelineStep;

typedef struct {
  const Device *device;
  const char *kernel;
  Nest nest;
  Tiling tiling;
  Lane *lane;  // For the kernels.
  char *memory, *sums, *workspace, *more;
  int64_t limit, more_bytes;
  Slot *all_slots, *slots[ROLES];
  // A step is fetched (its uploads are queued), launched, and computed (its download is queued), in order.
  int64_t total, fetched, launched, computed;
  PanelStep next;
  PipelineStep *stages;  // A ring of STEPS_AHEAD.
  bool wrote;
  Tally tally;  // Of a reduction.
} Pipeline;

static bool holds(const Slot *slot, const TensorPanel *panel) {
  return slot->last_step >= 0 && memcmp(slot->key, panel->key, sizeof panel->key) == 0;
}

// The slot that holds the panel, else the one that has gone longest unused.
static Slot *find_slot(const Pipeline *pipeline, const TensorPanel *panel) {
  Slot *slots = pipeline->slots[panel->owner], *oldest = slots;
  for (int i = 0; i < pipeline->tiling.slots[panel->owner]; i++) {
    if (holds(&slots[i], panel)) return &slots[i];
    if (slots[i].last_step < oldest->last_step) oldest = &slots[i];
  }
  return oldest;
}

// Gives the slot to the panel, and describes the copy between the two.
static void assign_slot(Slot *slot, Transfer *transfer, const TensorPanel *panel) {
  MatrixView gpu = panel->gpu;
  gpu.data = slot->address;
  memcpy(slot->key, panel->key, sizeof panel->key);
  chunks_describe(&transfer->chunks, &gpu, &panel->host, &panel->batch);
}

// Queues the uploads of the next step. Their slots may still be in use.
static bool fetch(Pipeline *pipeline, Staging *staging) {
  const Nest *nest = &pipeline->nest;
  const Tiling *tiling = &pipeline->tiling;
  if (pipeline->fetched == MINIMUM(pipeline->total, pipeline->computed + STEPS_AHEAD)) return false;
  PipelineStep *stage = &pipeline->stages[pipeline->fetched % STEPS_AHEAD];
  *stage = (PipelineStep){.step = pipeline->next};
  for (int i = 0; i < ROLES; i++) {
    if (i == ROLE_OUT || !step_uses(&stage->step, i, nest, tiling)) continue;
    TensorPanel panel;
    step_panel(&panel, &stage->step, i, nest, tiling);
    Slot *slot = stage->slots[i] = find_slot(pipeline, &panel);
    if (!holds(slot, &panel)) {
      assign_slot(slot, &stage->uploads[i], &panel);
      stage->uploads[i].chunks.coding = problem_coding(&nest->problem, &panel.host);
      stage->uploads[i].room_at = slot->last_step + 1;
      staging_submit(staging, &stage->uploads[i], UPWARD);
    }
    slot->last_step = pipeline->fetched;
  }
  step_advance(&pipeline->next, nest, tiling);
  pipeline->fetched++;
  return true;
}

// Whether the next step's inputs have arrived, and its result has a slot. That is taken last, so that uploads
// can run ahead of downloads.
static bool can_launch(Pipeline *pipeline) {
  if (pipeline->launched == MINIMUM(pipeline->fetched, pipeline->computed + LANE_DEPTH)) return false;
  PipelineStep *stage = &pipeline->stages[pipeline->launched % STEPS_AHEAD];
  for (int i = 0; i < ROLES; i++)
    if (stage->uploads[i].unfinished) return false;
  if (!step_uses(&stage->step, ROLE_OUT, &pipeline->nest, &pipeline->tiling)) return true;
  TensorPanel block;
  step_panel(&block, &stage->step, ROLE_OUT, &pipeline->nest, &pipeline->tiling);
  Slot *slot = stage->slots[ROLE_OUT] = find_slot(pipeline, &block);
  if (!holds(slot, &block)) {
    if (slot->last_step >= pipeline->computed || slot->download.unfinished) return false;
    assign_slot(slot, &slot->download, &block);
  }
  slot->last_step = pipeline->launched;
  return true;
}

// Steps run in order on one stream, so they all have the same workspace. Only a stand-in needs more.
static Status lend_workspace(void *context, int64_t bytes, char **address) {
  Pipeline *pipeline = context;
  *address = pipeline->workspace;
  if (bytes <= pipeline->tiling.workspace_bytes) return STATUS_OK;
  if (bytes > pipeline->more_bytes) {
    memory_free(pipeline->device, pipeline->lane->stream, pipeline->more);
    pipeline->more_bytes = 0;
    TRY(memory_allocate(&pipeline->more, pipeline->device, pipeline->lane->stream, bytes));
    pipeline->more_bytes = bytes;
  }
  *address = pipeline->more;
  return STATUS_OK;
}

static Status multiply(Pipeline *pipeline, const Problem *problem) {
  const PlanOptions options = {.kernel = pipeline->kernel,
                               .workspace_limit = pipeline->tiling.workspace_bytes,
                               .stand_in_limit = pipeline->limit - pipeline->tiling.bytes,
                               .defers = true};
  return gpu_multiply_panel(pipeline->device, pipeline->lane->stream, problem, &options,
                            &(Allocator){lend_workspace, pipeline, NULL});
}

static Status launch(Pipeline *pipeline) {
  const PipelineStep *stage = &pipeline->stages[pipeline->launched % STEPS_AHEAD];
  char *addresses[ROLES];
  for (int i = 0; i < ROLES; i++) addresses[i] = stage->slots[i] ? stage->slots[i]->address : NULL;
  Problem problem;
  step_problem(&problem, &stage->step, addresses, pipeline->sums, &pipeline->nest, &pipeline->tiling);
  if (problem.epilogue.reduction) {
    const Tally tally = tally_of_piece(&pipeline->tally, problem.epilogue.reduction, stage->step.origin);
    TRY(gpu_fold(pipeline->device, pipeline->lane->stream, &problem, &tally));
  } else {
    TRY(multiply(pipeline, &problem));
  }
  CUevent event = pipeline->lane->events[pipeline->launched++ % LANE_DEPTH];
  return driver_check(driver.record_event(event, pipeline->lane->stream), "multiplying a panel");
}

// Queues the download of each block whose kernels have finished.
static Status collect(Pipeline *pipeline, Staging *staging) {
  for (; pipeline->computed < pipeline->launched; pipeline->computed++) {
    const CUresult result = driver.query_event(pipeline->lane->events[pipeline->computed % LANE_DEPTH]);
    if (result == CUDA_ERROR_NOT_READY) break;
    TRY(driver_check(result, "multiplying a panel"));
    const PipelineStep *stage = &pipeline->stages[pipeline->computed % STEPS_AHEAD];
    if (!step_completes_block(&stage->step, &pipeline->nest, &pipeline->tiling)) continue;
    pipeline->wrote = true;
    staging_submit(staging, &stage->slots[ROLE_OUT]->download, DOWNWARD);
  }
  return STATUS_OK;
}

static Status conduct(void *context, Staging *staging, Headway *headway) {
  Pipeline *pipeline = context;
  const int64_t before = pipeline->launched + pipeline->computed;
  if (pipeline->fetched == 0 && pipeline->nest.problem.out.data)
    staging_prefault(staging, &pipeline->nest.problem.out, &pipeline->nest.problem.batch);
  TRY(collect(pipeline, staging));
  while (fetch(pipeline, staging)) headway->moved = true;
  while (can_launch(pipeline)) TRY(launch(pipeline));
  if (pipeline->launched + pipeline->computed != before) headway->moved = true;
  headway->total = pipeline->total;
  headway->done = pipeline->computed;
  if (headway->done < headway->total) return STATUS_OK;
  for (int i = 0; i < pipeline->tiling.slots[ROLE_OUT]; i++)
    if (pipeline->slots[ROLE_OUT][i].download.unfinished) headway->done = headway->total - 1;
  return STATUS_OK;
}

static Status tile_and_allocate(Pipeline *pipeline, const Problem *problem, int64_t limit, double patience) {
  const Device *device = pipeline->device;
  Tiling *tiling = &pipeline->tiling;
  TRY(tiling_recall(tiling, &pipeline->nest, device, problem, pipeline->kernel, limit));
  for (;;) {
    const Status status = memory_allocate(&pipeline->memory, device, pipeline->lane->stream, tiling->bytes);
    if (status != STATUS_MEMORY_ERROR) return status;
    TRY(memory_available(&limit, device));
    limit =
        MINIMUM(limit, tiling->bytes) / 4 * 3;  // Kernels need room too, and free memory may be in pieces.
    TRY(tiling_recall(tiling, &pipeline->nest, device, problem, pipeline->kernel, limit));
    if (tiling->seconds > patience)
      return fail(STATUS_MEMORY_ERROR, "cuda:%d is nearly full", device->ordinal);
  }
}

static Status divide_memory(Pipeline *pipeline) {
  const Tiling *tiling = &pipeline->tiling;
  size_t count = (size_t)tiling->slots[ROLE_OUT];
  for (int i = 0; i < ROLES; i++) count += i == ROLE_OUT ? 0 : (size_t)tiling->slots[i];
  Slot *slot = pipeline->all_slots = calloc(count, sizeof *slot);
  pipeline->stages = calloc((size_t)MINIMUM(pipeline->total, STEPS_AHEAD), sizeof *pipeline->stages);
  if (!slot || !pipeline->stages) return fail(STATUS_MEMORY_ERROR, "out of memory while preparing a product");
  char *address = pipeline->memory;
  for (int i = 0; i < ROLES; i++) {
    pipeline->slots[i] = slot;
    for (int j = 0; j < tiling->slots[i]; j++, slot++, address += tiling->slot_bytes[i])
      slot->address = address, slot->last_step = -1;
  }
  pipeline->sums = address;
  pipeline->workspace = address + tiling->sums_bytes;
  return STATUS_OK;
}

// The tally lies at the end of the memory. Once every step has been folded into it, the host concludes.
static Status run_reduction(Pipeline *pipeline, const Problem *band, const Monitor *monitor) {
  const Tiling *tiling = &pipeline->tiling;
  CUstream stream = pipeline->lane->stream;
  char *on_gpu = pipeline->workspace + tiling->workspace_bytes;
  TRY(gpu_open_tally(&pipeline->tally, stream, on_gpu, band, tiling->tally_parts));
  TRY(staging_run(pipeline->device, tiling->moved_bytes, conduct, pipeline, monitor));

  const size_t bytes = (size_t)tally_bytes(band, tiling->tally_parts);
  char *on_host = malloc(bytes);
  if (!on_host) return fail(STATUS_MEMORY_ERROR, "the partial results of the reduction cannot be allocated");
  const Tally tally = tally_open(on_host, band, tiling->tally_parts);
  Status status = driver_check(driver.download(on_host, (CUdeviceptr)on_gpu, bytes, stream),
                               "downloading partial results");
  if (status == STATUS_OK) status = stream_finish(stream);
  if (status == STATUS_OK) status = cpu_conclude(band, &tally, 1);
  free(on_host);
  return status;
}

static Status run(Pipeline *pipeline, const Problem *problem, int64_t limit, double patience,
                  const Monitor *monitor) {
  TRY(lane_take(&pipeline->lane, pipeline->device, LANE_FOR_KERNELS));
  TRY(tile_and_allocate(pipeline, problem, limit, patience));
  TRY(stream_finish(pipeline->lane->stream));  // Now the other lanes may use the memory too.
  pipeline->total = step_count(&pipeline->nest, &pipeline->tiling);
  TRY(divide_memory(pipeline));
  if (problem->epilogue.reduction) return run_reduction(pipeline, problem, monitor);
  return staging_run(pipeline->device, pipeline->tiling.moved_bytes, conduct, pipeline, monitor);
}

static void dismantle(Pipeline *pipeline) {
  free(pipeline->all_slots);
  free(pipeline->stages);
  if (!pipeline->lane) return;
  memory_free(pipeline->device, pipeline->lane->stream, pipeline->memory);
  memory_free(pipeline->device, pipeline->lane->stream, pipeline->more);
  // So the pool can lend that memory on any stream. A failure here is a lost context, which the run has
  // reported.
  (void)driver.finish_stream(pipeline->lane->stream);
  lane_return(pipeline->lane);
}

Status pipeline_multiply(const Device *device, const Problem *problem, const RunOptions *options,
                         double patience, const Monitor *monitor, bool *wrote) {
  CUcontext previous;
  TRY(device_enter(device, &previous));
  const CUstreamCaptureMode mode = driver_relax_capture();
  Pipeline pipeline = {.device = device, .kernel = options->kernel, .limit = options->memory_limit};
  const Status status = run(&pipeline, problem, options->memory_limit, patience, monitor);
  *wrote = pipeline.wrote;
  dismantle(&pipeline);
  driver_restore_capture(mode);
  return device_leave(status, device, previous);
}
