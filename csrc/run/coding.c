// Quantising and expanding whole arrays, where they are.
#include "core/threads.h"
#include "cpu/expand.h"
#include "cpu/quantize.h"
#include "cuda/quantized.h"
#include "run/run.h"

static Status begin(Job *job) {
  if (job->device == ON_HOST) return STATUS_OK;
  for (int i = 0; i < job->array_count; i++) queue_add(&job->queue, job->arrays[i]->stream);
  return queue_begin(&job->queue);
}

Status run_quantize(Job *job, const CodedArray *array, const TensorView *x) {
  if (tensor_is_empty(x)) return STATUS_OK;
  TRY(begin(job));
  const Coding coding = coding_of(array);
  const MatrixView matrices = coded_matrices(x);
  return job->device == ON_HOST ? cpu_quantize(&coding, &matrices)
                                : gpu_quantize(job->queue.device, job->stream, &coding, &matrices);
}

typedef struct {
  Job *job;
  Coding coding;
  MatrixView to, from;
  Batch batch;
  int64_t task_rows;
} Expansion;

static Status expand_rows(void *context, int64_t index, int worker) {
  (void)worker;
  const Expansion *expansion = context;
  const int64_t rows = expansion->task_rows, tasks = DIVIDE_UP(expansion->to.rows, rows);
  const BatchCoordinate matrix = batch_coordinate(&expansion->batch, index / tasks);
  MatrixView to = matrix_select(&expansion->to, matrix), from = matrix_select(&expansion->from, matrix);
  to = matrix_subview(&to, index % tasks * rows, 0, rows, to.columns);
  from = matrix_subview(&from, index % tasks * rows, 0, rows, from.columns);
  cpu_expand_matrix(&to, &from, &expansion->coding);
  return STATUS_OK;
}

static Status expand_batch(void *context, const Batch *batch, Share share) {
  (void)share;
  enum { TASK_ELEMENTS = 1 << 18, LEAST_ROWS = 64 };
  Expansion *expansion = context;
  const Job *job = expansion->job;
  if (job->device != ON_HOST)
    return gpu_expand(job->queue.device, job->stream, &expansion->to, &expansion->from, batch,
                      &expansion->coding);
  expansion->batch = *batch,
  expansion->task_rows = MAXIMUM(LEAST_ROWS, TASK_ELEMENTS / expansion->to.columns);
  return threads_run(expand_rows, expansion,
                     batch_count(batch) * DIVIDE_UP(expansion->to.rows, expansion->task_rows),
                     threads_available());
}

Status run_expand(Job *job, const TensorView *to, const TensorView *from, const CodedArray *array) {
  if (tensor_is_empty(to)) return STATUS_OK;
  TRY(begin(job));
  Expansion expansion = {.job = job, .coding = coding_of(array)};
  const MatrixShape shape = {to->sizes[to->rank - 2], to->sizes[to->rank - 1], true, true};
  Batches batches = {0};
  batches_add(&batches, &expansion.to, to, shape);
  batches_add(&batches, &expansion.from, from, shape);
  return batches_visit(&batches, expand_batch, &expansion);
}
