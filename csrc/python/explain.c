#include "python/explain.h"

#include "python/call.h"
#include "python/dtypes.h"
#include "python/runtime.h"

#define OWNED_EXPLANATION __attribute__((cleanup(free_explanation))) Explanation
static void free_explanation(Explanation **explanation) {
  free(*explanation);
}

static Status explain_call(Explanation **explanation, int *device, Call *call, const Hardware *hardware) {
  TRY(call_check(call));
  *explanation = malloc(sizeof **explanation);
  if (!*explanation) return fail(STATUS_MEMORY_ERROR, "the host is out of memory");
  return run_explain(*explanation, device, &call->job, hardware);
}

// Takes the reference to `item`.
static Status append(PyObject *list, PyObject *item) {
  OWNED PyObject *owned = item;
  TRY_PYTHON(owned && PyList_Append(list, owned) == 0);
  return STATUS_OK;
}

static Status answer_explain(PyObject **plan, Call *call, const void *context) {
  (void)context;
  OWNED_EXPLANATION *explanation = NULL;
  int device = ON_HOST;
  TRY(explain_call(&explanation, &device, call, NULL));
  OWNED PyObject *candidates = PyList_New(0);
  TRY_PYTHON(candidates);
  for (int i = 0; i < explanation->candidate_count; i++)
    TRY(append(candidates, PyUnicode_FromString(explanation->candidates[i])));
  TRY_PYTHON(*plan = call_function("cgemm._plan", "Plan", "(NsNL)", device_name(device), explanation->kernel,
                                   PyList_AsTuple(candidates), (long long)explanation->workspace_bytes));
  return STATUS_OK;
}

PyObject *explain_function(PyObject *module, PyObject *const *values, Py_ssize_t count, PyObject *keywords) {
  (void)module;
  return call_enter(&(Entry){.name = "explain", .answer = answer_explain},
                    (Vectorcall){values, count, keywords});
}

static Status answer_types(PyObject **pair, Call *call, const void *context) {
  (void)context;
  const ProductTypes *types = &call->job.product.types;
  TRY_PYTHON(*pair = Py_BuildValue("NN", dtype_of(types->sum),
                                   dtype_of_view(&(TensorView){.type = types->result}, call->is_long_long)));
  return STATUS_OK;
}

PyObject *types_function(PyObject *module, PyObject *const *values, Py_ssize_t count, PyObject *keywords) {
  (void)module;
  return call_enter(&(Entry){.name = "_types", .answer = answer_types},
                    (Vectorcall){values, count, keywords});
}

static Status answer_plan(PyObject **plan, Call *call, const void *hardware) {
  OWNED_EXPLANATION *explanation = NULL;
  int device = ON_HOST;
  TRY(explain_call(&explanation, &device, call, hardware));
  OWNED PyObject *candidates = PyList_New(0);
  OWNED PyObject *steps = PyList_New(0);
  TRY_PYTHON(candidates && steps);
  for (int i = 0; i < explanation->candidate_count; i++)
    TRY(append(candidates,
               Py_BuildValue("sd", explanation->candidates[i], explanation->candidate_seconds[i])));
  for (int i = 0; i < explanation->step_count; i++)
    TRY(append(steps, Py_BuildValue("{s:s,s:s,s:L,s:i,s:i}", "name", explanation->steps[i].name,
                                    "definitions", explanation->steps[i].definitions, "blocks",
                                    (long long)explanation->steps[i].blocks, "threads",
                                    explanation->steps[i].threads, "shared_bytes",
                                    explanation->steps[i].shared_bytes)));
  TRY_PYTHON(*plan = Py_BuildValue("{s:s,s:d,s:L,s:O,s:O}", "kernel", explanation->kernel, "seconds",
                                   explanation->seconds, "workspace_bytes",
                                   (long long)explanation->workspace_bytes, "candidates", candidates, "steps",
                                   steps));
  return STATUS_OK;
}

PyObject *plan_function(PyObject *module, PyObject *const *values, Py_ssize_t count, PyObject *keywords) {
  (void)module;
  Hardware hardware = {0};
  const Status status = hardware_read(&hardware, count > 0 ? values[0] : Py_None);
  if (status != STATUS_OK) return raise_status(status);
  return call_enter(&(Entry){.name = "_plan", .answer = answer_plan, .context = &hardware},
                    (Vectorcall){values + 1, count - 1, keywords});
}
