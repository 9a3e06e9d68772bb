// What a call would do, without running it: explain, and the private functions that Python and tuning use.
#include "python/call.h"
#include "python/functions.h"

// Takes the reference to `item`.
static Status append(PyObject *list, PyObject *item) {
  OWNED PyObject *owned = item;
  TRY_PYTHON(owned && PyList_Append(list, owned) == 0);
  return STATUS_OK;
}

static Status describe(PyObject **plan, const Explanation *explanation, int device) {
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
  TRY_PYTHON(*plan = Py_BuildValue("{s:N,s:s,s:d,s:L,s:O,s:O}", "device", device_name(device), "kernel",
                                   explanation->kernel, "seconds", explanation->seconds, "workspace_bytes",
                                   (long long)explanation->workspace_bytes, "candidates", candidates, "steps",
                                   steps));
  return STATUS_OK;
}

static Status answer_plan(PyObject **plan, Call *call) {
  Hardware hardware = {0};
  const bool has_hardware = call->entry->leads == LEADS_HARDWARE;
  if (has_hardware) TRY(hardware_read(&hardware, call->leading));
  if (has_hardware) call->groups.on_gpu = true;
  TRY(call_check(call));
  Explanation *explanation = calloc(1, sizeof *explanation);
  if (!explanation) return fail(STATUS_MEMORY_ERROR, "the host is out of memory");
  int device = ON_HOST;
  Status status = run_explain(explanation, &device, &call->job, has_hardware ? &hardware : NULL);
  if (status == STATUS_OK) status = describe(plan, explanation, device);
  free(explanation->steps);
  free(explanation);
  return status;
}

static Status answer_explain(PyObject **plan, Call *call) {
  PyObject *found = NULL;
  TRY(answer_plan(&found, call));
  TRY_PYTHON(*plan = call_function("cgemm._call.plan", "summarize", "(N)", found));
  return STATUS_OK;
}

static Status answer_types(PyObject **answer, Call *call) {
  const ProductTypes *types = &call->job.product.types;
  const Reduction *reduction = call->job.product.reduction;
  OWNED PyObject *list = Py_BuildValue("[ss]", type_name(types->sum), type_name(types->result));
  TRY_PYTHON(list);
  for (int i = 1; reduction && i < reduction->result_count; i++)
    TRY(append(list, PyUnicode_FromString(type_name(reduction->results[i].type))));
  TRY_PYTHON(*answer = PyList_AsTuple(list));
  return STATUS_OK;
}

DEFINE_ENTRY(explain_function, .name = "explain", .answer = answer_explain)
DEFINE_ENTRY(types_function, .name = "_types", .answer = answer_types, .takes_types = true)
DEFINE_ENTRY(plan_function, .name = "_plan", .answer = answer_plan, .leads = LEADS_HARDWARE)

PyObject *axes_function(PyObject *Py_UNUSED(module), PyObject *arguments) {
  int a_rank = 0, b_rank = 0;
  if (!PyArg_ParseTuple(arguments, "ii:_axes", &a_rank, &b_rank)) return NULL;
  if (MINIMUM(a_rank, b_rank) < 1 || MAXIMUM(a_rank, b_rank) > TENSOR_MOST_AXES)
    return PyErr_Format(PyExc_ValueError, "a and b must have from 1 to %d axes", TENSOR_MOST_AXES);
  AxisPair pairs[TENSOR_MOST_AXES + 1];
  const int rank = product_axes(pairs, a_rank, b_rank);
  PyObject *list = PyList_New(0);
  for (int i = 0; list && i <= rank; i++)
    if (append(list, Py_BuildValue("ii", pairs[i].a, pairs[i].b)) != STATUS_OK) Py_CLEAR(list);
  return list;
}
