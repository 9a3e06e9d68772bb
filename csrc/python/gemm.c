// Running a call, on whichever side its operands are.
#include "python/allocation.h"
#include "python/call.h"
#include "python/functions.h"
#include "python/keep_alive.h"
#include "python/progress.h"
#include "python/torch.h"
#include "python/view.h"

// Taking the GIL back from another thread can cost milliseconds, far more than such a product.
static bool is_tiny(const Job *job) {
  enum { MOST_MULTIPLY_ADDS = 1 << 15 };
  const int64_t elements = job->result_bytes / TYPE_BYTES(job->result.type);
  return job->device == ON_HOST && !options_insist_on_gpu(&job->options) &&
         (double)elements * (double)(product_depth(&job->product) + 1) <= MOST_MULTIPLY_ADDS;
}

static Status add_result(Call *call) {
  Job *job = &call->job;
  Operand *result = call_add(call, ROLE_OUT);
  operand_start(result, NULL, "the result");
  result->device = job->device, result->is_long_long = call->is_long_long;
  if (job->device == ON_HOST) job->out = NULL;  // Which spares new memory the search for overlap.
  tensor_assign(&result->view, &job->result);
  CUgraph graph = NULL;
  if (job->device != ON_HOST &&
      (call->model->library == LIBRARY_CGEMM || call->model->library == LIBRARY_OTHER))
    TRY(queue_graph(&graph, &job->queue));
  return allocate_like(result, job->result_bytes, call->model, graph);
}

static Status multiply(Call *call) {
  Job *job = &call->job;
  TRY(run_open(job));
  if (job->device != ON_HOST) job->queue.lender = lender_of(call->model);
  Status status = job->out ? STATUS_OK : add_result(call);
  if (status == STATUS_OK) status = is_tiny(job) ? run_multiply(job) : WITHOUT_GIL(run_multiply(job));
  if (job->device != ON_HOST)
    status = hold_operands(&job->queue, call->operands, call->operand_count, status);
  return run_close(job, status);
}

// Every operand has a say in where a JAX result belongs, even a coefficient that was read as a number.
static PyObject *hand_over(const Operand *made, const Arguments *arguments) {
  switch (made->library) {
    case LIBRARY_NUMPY: return PyArray_Return((PyArrayObject *)Py_NewRef(made->object));
    case LIBRARY_CGEMM: return view_new(made);
    case LIBRARY_JAX:
      return call_function("cgemm._jax.results", "jax_array", "(NN)", view_new(made),
                           arguments_by_name(arguments));
    default: return Py_NewRef(made->object);
  }
}

Status call_multiply(PyObject **result, Call *call) {
  const Operand *out = call->roles[ROLE_OUT];
  Progress progress;
  TRY(progress_start(&progress, call->arguments.progress));
  call->job.monitor = &progress.monitor;
  TRY(progress_finish(&progress, multiply(call)));
  TRY_PYTHON(*result = out ? Py_NewRef(out->object) : hand_over(call->roles[ROLE_OUT], &call->arguments));
  return STATUS_OK;
}

static Status run(PyObject **result, Call *call) {
  TRY(call_check(call));
  const Operand *out = call->roles[ROLE_OUT];
  PyObject *tensor = out ? view_tensor_behind(out) : NULL;
  if (tensor) TRY(torch_mark_written(tensor));
  return call_multiply(result, call);
}

DEFINE_ENTRY(gemm_function, .name = "gemm", .answer = run, .keeps_gradients = true)
DEFINE_ENTRY(gemm_here_function, .name = "gemm", .answer = run, .keeps_gradients = true, .stays_here = true)
DEFINE_ENTRY(finish_function, .name = "_finish", .answer = run, .leads = LEADS_SUMS)
