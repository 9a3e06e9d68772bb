// Running a call, on whichever side its operands are.
#include "python/allocation.h"
#include "python/call.h"
#include "python/functions.h"
#include "python/keep_alive.h"
#include "python/layer.h"
#include "python/progress.h"
#include "python/torch.h"
#include "python/view.h"

// Taking the GIL back from another thread can cost milliseconds, far more than such a product.
static bool is_tiny(const Job *job) {
  enum { MOST_MULTIPLY_ADDS = 1 << 15 };
  const int64_t results = job->result_bytes >> __builtin_ctz(TYPE_BYTES(job->result.type));
  const double elements =
      (double)results * (job->product.reduction ? (double)job->product.reduction->length : 1);
  return job->device == ON_HOST && !options_insist_on_gpu(&job->options) &&
         elements * (double)(product_depth(&job->product) + 1) <= MOST_MULTIPLY_ADDS;
}

Status call_add_result(Call *call, int role, const TensorView *layout, int64_t bytes) {
  Job *job = &call->job;
  Operand *result = call_add(call, role);
  operand_start(result, NULL, "the result");
  result->device = job->device, result->is_long_long = call->is_long_long;
  tensor_assign(&result->view, layout);
  CUgraph graph = NULL;
  if (job->device != ON_HOST &&
      (call->model->library == LIBRARY_CGEMM || call->model->library == LIBRARY_OTHER))
    TRY(queue_graph(&graph, &job->queue));
  return allocate_like(result, bytes, call->model, graph);
}

// They are the call's last operands.
static Status add_results(Call *call) {
  Job *job = &call->job;
  TRY(call_add_result(call, ROLE_OUT, &job->result, job->result_bytes));
  if (job->device == ON_HOST) job->out = NULL;  // Which spares new memory the search for overlap.
  Reduction *reduction = job->product.reduction;
  for (int i = 1; reduction && i < reduction->result_count; i++) {
    TensorView layout = {0};
    int64_t bytes = 0;
    TRY(reduction_result(&layout, &bytes, reduction, i));
    TRY(call_add_result(call, ROLES, &layout, bytes));
    reduction->results[i].data = call->roles[ROLES]->view.data;
  }
  return STATUS_OK;
}

static Status multiply(Call *call) {
  Job *job = &call->job;
  TRY(run_open(job));
  if (job->device != ON_HOST) job->queue.lender = lender_of(call->model);
  Status status = job->out ? STATUS_OK : add_results(call);
  if (status == STATUS_OK) status = is_tiny(job) ? run_multiply(job) : WITHOUT_GIL(run_multiply(job));
  if (job->device != ON_HOST)
    status = hold_operands(&job->queue, call->operands, call->operand_count, status);
  return run_close(job, status);
}

// Every operand has a say in where a JAX result belongs, even a coefficient that was read as a number.
PyObject *call_hand_over(const Call *call, const Operand *made) {
  switch (made->library) {
    case LIBRARY_NUMPY: return PyArray_Return((PyArrayObject *)Py_NewRef(made->object));
    case LIBRARY_CGEMM: return view_new(made);
    case LIBRARY_JAX:
      return call_function("cgemm._jax.results", "jax_array", "(NN)", view_new(made),
                           arguments_by_name(&call->arguments));
    default: return Py_NewRef(made->object);
  }
}

// The results, in the structure that the epilogue returned.
static PyObject *hand_over_reduced(const Call *call) {
  const int count = call->reduction.result_count;
  OWNED PyObject *arrays = PyList_New(count);
  for (int i = 0; arrays && i < count; i++) {
    PyObject *array = call_hand_over(call, call->roles[ROLE_OUT] + i);
    if (!array) return NULL;
    PyList_SET_ITEM(arrays, i, array);
  }
  return arrays ? PyObject_CallMethod(call->ending, "assemble", "(O)", arrays) : NULL;
}

Status call_multiply(PyObject **result, Call *call) {
  const Operand *out = call->roles[ROLE_OUT];
  Progress progress;
  TRY(progress_start(&progress, call->arguments.progress));
  call->job.monitor = &progress.monitor;
  TRY(progress_finish(&progress, multiply(call)));
  TRY_PYTHON(*result = out            ? Py_NewRef(out->object)
                       : call->ending ? hand_over_reduced(call)
                                      : call_hand_over(call, call->roles[ROLE_OUT]));
  return STATUS_OK;
}

static Status run(PyObject **result, Call *call) {
  TRY(call_check(call));
  const Operand *out = call->roles[ROLE_OUT];
  PyObject *tensor = out ? view_tensor_behind(out) : NULL;
  if (tensor) TRY(torch_mark_written(tensor));
  return call_multiply(result, call);
}

DEFINE_ENTRY(gemm_function, .name = "gemm", .answer = run, .offer = layer_offer, .keeps_gradients = true)
DEFINE_ENTRY(gemm_here_function, .name = "gemm", .answer = run, .keeps_gradients = true, .stays_here = true)
DEFINE_ENTRY(finish_function, .name = "_finish", .answer = run, .leads = LEADS_SUMS)
