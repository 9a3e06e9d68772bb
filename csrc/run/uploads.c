#include "run/uploads.h"

#include "run/copy.h"

// Gives `view` its data.
static Status find_room(TensorView *view, int64_t bytes, Queue *queue) {
  if (queue) return queue_borrow(&view->data, queue, bytes);
  view->data = role_placeholder(ROLES);  // Planning reads only the alignment.
  return STATUS_OK;
}

static Status check_limit(const Job *job, const Array *array, int64_t bytes) {
  if (array->device != ON_HOST || bytes <= job->options.memory_limit) return STATUS_OK;
  return fail(STATUS_MEMORY_ERROR,
              "%s is on the host and has %lld bytes, more than memory_limit. Beside a GPU array it is copied "
              "whole: to have it streamed, put every array on the host",
              array->name, (long long)bytes);
}

// Axes that broadcast are sent once, and go on broadcasting.
static Status upload(int64_t *total, Array *array, const Job *job, Queue *queue) {
  TensorView *view = &array->view;
  TensorView from = *view;
  for (int axis = 0; axis < from.rank; axis++)
    if (from.strides[axis] == 0) from.sizes[axis] = 1;
  TensorView to = from;
  to.flags = 0;
  int64_t bytes = 0;
  (void)tensor_make_compact_in_order(&to, &bytes);  // No more than tensor_check has let through.
  TRY(check_limit(job, array, bytes));
  *total += bytes;
  TRY(find_room(&to, bytes, queue));
  if (queue) TRY(run_copy(&to, &from, COPY_UPLOAD, queue, job->monitor));
  view->data = to.data, view->flags = 0;
  for (int axis = 0; axis < from.rank; axis++)
    view->strides[axis] = from.strides[axis] ? to.strides[axis] : 0;
  return STATUS_OK;
}

// A number travels in the queued work itself, so it needs no wait, and a graph can capture it.
static Status place_number(TensorView *view, Queue *queue) {
  uint32_t words[sizeof(Bits) / sizeof(uint32_t)] = {0};
  memcpy(words, view->data, TYPE_BYTES(view->type));
  TRY(find_room(view, sizeof words, queue));
  for (size_t i = 0; queue && i * sizeof *words < (size_t)TYPE_BYTES(view->type); i++)
    TRY(driver_check(
        driver.fill_words((CUdeviceptr)view->data + i * sizeof *words, words[i], 1, queue->stream),
        "sending a number to the GPU"));
  return STATUS_OK;
}

Status uploads_make(int64_t *bytes, Job *job, Queue *queue) {
  if (job_redirect_out(job)) {
    TRY(check_limit(job, job->out, job->result_bytes));
    *bytes += job->result_bytes;
    TRY(find_room(&job->result, job->result_bytes, queue));
  }
  for (int i = 0; i < job->array_count; i++) {
    Array *array = job->arrays[i];
    if (array->device == ON_HOST && job_reads(job, array))
      TRY(array->is_number ? place_number(&array->view, queue) : upload(bytes, array, job, queue));
  }
  return STATUS_OK;
}

Status uploads_check_capture(Job *job) {
  for (int i = 0; i < job->array_count; i++) {
    const Array *array = job->arrays[i];
    bool capturing = false;
    if (array->device == ON_HOST && !array->is_number && (array == job->out || job_reads(job, array)))
      TRY(queue_is_capturing(&capturing, &job->queue));
    if (capturing)
      return fail(
          STATUS_VALUE_ERROR,
          "%s is on the host, and cannot be copied while a CUDA graph is captured: move it to the GPU first",
          array->name);
  }
  return STATUS_OK;
}
