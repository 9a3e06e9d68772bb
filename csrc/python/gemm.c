#include "python/gemm.h"

#include "cuda/stream.h"
#include "python/allocation.h"
#include "python/copy.h"
#include "python/progress.h"
#include "python/torch.h"
#include "python/view.h"

// Host operands.

static Status pass_on_warning(const Placement *placement) {
  if (!placement->warning) return STATUS_OK;
  return WITH_GIL(PyErr_WarnEx(PyExc_RuntimeWarning, placement->warning, 1) == 0 ? STATUS_OK : STATUS_RAISED);
}

Status gemm_place(Placement *placement, const Problem *problem, const HostOptions *options) {
  TRY(host_place(placement, problem, options));
  return pass_on_warning(placement);
}

typedef struct {
  const HostOptions *options;
  Progress *progress;
} HostRun;

static Status multiply_on_host(void *context, const Problem *problem, Part part) {
  const HostRun *run = context;
  Placement placement;
  TRY(gemm_place(&placement, problem, run->options));
  TRY(progress_begin_part(run->progress, part));
  TRY(host_multiply(&placement, problem, run->options, &run->progress->monitor));
  return pass_on_warning(&placement);
}

// Taking the GIL back from another thread can cost milliseconds, far more than such a product.
static bool is_tiny(const Call *call) {
  enum { MOST_MULTIPLY_ADDS = 1 << 15 };
  const int64_t elements = call->result_bytes / TYPE_BYTES(call->result.view.type);
  return !options_insist_on_gpu(&call->options) &&
         (double)elements * (double)(product_depth(&call->product) + 1) <= MOST_MULTIPLY_ADDS;
}

static Status run_on_host(Call *call, Progress *progress) {
  int ordinal = 0;  // A GPU that is missing is an error for an empty result too.
  if (options_insist_on_gpu(&call->options))
    TRY(WITHOUT_GIL(device_resolve(&ordinal, call->options.host.where)));
  const bool redirected = call_redirect_out(call);
  if (!call->out || redirected)
    TRY(allocate_like(&call->result, call->result_bytes, call->out ? NULL : call->model, false));
  call->spare.data = call->result.view.data;
  HostRun run = {&call->options.host, progress};
  TRY(is_tiny(call) ? product_visit(&call->product, multiply_on_host, &run)
                    : WITHOUT_GIL(product_visit(&call->product, multiply_on_host, &run)));
  return redirected ? copy_on_host(&call->out->view, &call->spare) : STATUS_OK;
}

// GPU operands.

// Gives `view` its data.
static Status find_room(TensorView *view, int64_t bytes, Queue *queue) {
  if (queue) return queue_borrow(&view->data, queue, bytes);
  view->data = NULL;  // Planning reads only the alignment.
  return STATUS_OK;
}

static Status check_limit(const Call *call, const Operand *operand, int64_t bytes) {
  if (operand_on_gpu(operand) || bytes <= call->options.host.memory_limit) return STATUS_OK;
  return fail(STATUS_MEMORY_ERROR,
              "%s is on the host and has %lld bytes, more than memory_limit. Beside a GPU array it is copied "
              "whole: to have it streamed, put every array on the host",
              operand->name, (long long)bytes);
}

// Axes that broadcast are sent once, and go on broadcasting.
static Status upload(int64_t *total, Operand *operand, const Call *call, Queue *queue) {
  TensorView *view = &operand->view;
  TensorView from = *view;
  for (int axis = 0; axis < from.rank; axis++)
    if (from.strides[axis] == 0) from.sizes[axis] = 1;
  TensorView to = from;
  to.flags = 0;
  int64_t bytes = 0;
  (void)tensor_make_compact_in_order(&to, &bytes);  // No more than tensor_check has let through.
  TRY(check_limit(call, operand, bytes));
  *total += bytes;
  TRY(find_room(&to, bytes, queue));
  if (queue) TRY(copy_on_queue(queue, COPY_UPLOAD, &to, &from));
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

Status gemm_stage(int64_t *bytes, Call *call, Queue *queue) {
  if (call_redirect_out(call)) {
    TRY(check_limit(call, call->out, call->result_bytes));
    *bytes += call->result_bytes;
    TRY(find_room(&call->spare, call->result_bytes, queue));
  }
  for (Operand *operand = call->operands; operand < call->operands + call->operand_count; operand++)
    if (!operand_on_gpu(operand) && call_reads(call, operand))
      TRY(operand_is_number(operand) ? place_number(&operand->view, queue)
                                     : upload(bytes, operand, call, queue));
  return STATUS_OK;
}

static Status refuse_host_operands_in_capture(const Call *call, Queue *queue) {
  for (const Operand *operand = call->operands; operand < call->operands + call->operand_count; operand++) {
    bool capturing = false;
    if (!operand_on_gpu(operand) && !operand_is_number(operand) &&
        (operand == call->out || call_reads(call, operand)))
      TRY(queue_is_capturing(&capturing, queue));
    if (capturing)
      return fail(
          STATUS_VALUE_ERROR,
          "%s is on the host, and cannot be copied while a CUDA graph is captured: move it to the GPU first",
          operand->name);
  }
  return STATUS_OK;
}

static Status allocate_on_gpu(Call *call, Queue *queue) {
  const Library library = call->model->library;
  bool capturing = false;
  if (library == LIBRARY_CGEMM || library == LIBRARY_OTHER) TRY(queue_is_capturing(&capturing, queue));
  TRY(allocate_like(&call->result, call->result_bytes, call->model, capturing));
  return queue_add(queue, &call->result);
}

typedef struct {
  const Queue *queue;
  PlanOptions options;
  Allocator allocator;
} GpuRun;

static Status multiply_on_gpu(void *context, const Problem *problem, Part part) {
  (void)part;
  const GpuRun *run = context;
  return gpu_multiply(run->queue->device, run->queue->stream, problem, &run->options, &run->allocator);
}

static Status run_on_queue(Call *call, Queue *queue) {
  if (call->options.stream) TRY(stream_check(queue->device, queue->stream));
  for (int i = 0; i < call->operand_count; i++) TRY(queue_add(queue, &call->operands[i]));
  TRY(refuse_host_operands_in_capture(call, queue));
  if (!call->out) TRY(allocate_on_gpu(call, queue));
  TRY(queue_begin(queue));
  int64_t staged_bytes = 0;
  TRY(gemm_stage(&staged_bytes, call, queue));
  const HostOptions *options = &call->options.host;
  GpuRun run = {queue, {options->kernel, options->memory_limit}, queue_allocator(queue)};
  TRY(WITHOUT_GIL(product_visit(&call->product, multiply_on_gpu, &run)));
  if (call->product.out != &call->spare) return STATUS_OK;
  return copy_on_queue(queue, operand_on_gpu(call->out) ? COPY_ON_GPU : COPY_DOWNLOAD, &call->out->view,
                       &call->spare);
}

static Status run_on_gpu(Call *call) {
  Queue queue;
  TRY(queue_open(&queue, call->device, call->stream, call->model));
  return queue_close(&queue, run_on_queue(call, &queue));
}

// Either.

static Status mark_written(const Operand *out) {
  PyObject *tensor = out->library == LIBRARY_TORCH ? out->object : view_tensor_behind(out->object);
  return tensor ? torch_mark_written(tensor) : STATUS_OK;
}

static PyObject *or_none(PyObject *object) {
  return object ? object : Py_None;
}

// Every operand has a say in where a JAX result belongs, even a coefficient that was read as a number.
static PyObject *hand_over(const Call *call) {
  PyObject *result = allocation_hand_over(&call->result);
  if (!result || call->result.library != LIBRARY_JAX) return result;
  const Arguments *given = &call->arguments;
  return call_function("cgemm._jax", "jax_array", "(N(OOOOO)O)", result, given->a, given->b,
                       or_none(given->c), or_none(given->alpha), or_none(given->beta),
                       or_none(given->epilogue_args));
}

static Status run(PyObject **result, Call *call, const void *context) {
  (void)context;
  TRY(call_check(call));
  const Operand *out = call->out;
  if (out) TRY(mark_written(out));
  Progress progress;
  TRY(progress_start(&progress, call->arguments.progress));
  TRY(progress_finish(&progress, call->device == ON_HOST ? run_on_host(call, &progress) : run_on_gpu(call)));
  TRY_PYTHON(*result = out ? Py_NewRef(out->object) : hand_over(call));
  return STATUS_OK;
}

PyObject *gemm_function(PyObject *module, PyObject *const *values, Py_ssize_t count, PyObject *keywords) {
  (void)module;
  return call_enter(&(Entry){.name = "gemm", .answer = run, .keeps_gradients = true},
                    (Vectorcall){values, count, keywords});
}

PyObject *finish_function(PyObject *module, PyObject *const *values, Py_ssize_t count, PyObject *keywords) {
  (void)module;
  if (count == 0) return raise_status(fail(STATUS_TYPE_ERROR, "_finish() is missing the sums"));
  return call_enter(&(Entry){.name = "_finish", .answer = run, .sums = values[0]},
                    (Vectorcall){values + 1, count - 1, keywords});
}
