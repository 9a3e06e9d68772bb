#include "python/explain.h"

#include "cpu/cpu.h"
#include "python/dtypes.h"
#include "python/gemm.h"
#include "python/runtime.h"

// The parts of a batch differ only in their addresses, so the first speaks for all.
static Status keep_first(void *context, const Problem *problem, Part part) {
  if (part.index == 0) *(Problem *)context = *problem;
  return STATUS_OK;
}

// An empty result leaves `m` at 0.
static Status first_problem(Problem *problem, const Call *call) {
  problem->m = 0;
  return product_visit(&call->product, keep_first, problem);
}

static Status make_plan(PyObject **plan, int device, const char *kernel, const char *const *candidates,
                        int count, int64_t workspace_bytes) {
  OWNED PyObject *tuple = PyTuple_New(count);
  TRY_PYTHON(tuple);
  for (int i = 0; i < count; i++) {
    PyObject *name = PyUnicode_FromString(candidates[i]);
    TRY_PYTHON(name);
    PyTuple_SET_ITEM(tuple, i, name);
  }
  TRY_PYTHON(*plan = call_function("cgemm._plan", "Plan", "(NsOL)", device_name(device), kernel, tuple,
                                   (long long)workspace_bytes));
  return STATUS_OK;
}

#define OWNED_EXPLANATION __attribute__((cleanup(free_explanation))) GpuExplanation
static void free_explanation(GpuExplanation **explanation) {
  free(*explanation);
}

static Status new_explanation(GpuExplanation **explanation) {
  *explanation = calloc(1, sizeof **explanation);
  return *explanation ? STATUS_OK : fail(STATUS_MEMORY_ERROR, "the host is out of memory");
}

static Status plan_on_gpu(PyObject **plan, const Call *call, const Problem *problem, const Device *device,
                          int64_t staged_bytes) {
  const HostOptions *options = &call->options.host;
  OWNED_EXPLANATION *explanation = NULL;
  TRY(new_explanation(&explanation));
  TRY(call->device == ON_HOST ? host_explain(explanation, &device->hardware, problem, options)
                              : gpu_explain(explanation, &device->hardware, problem,
                                            &(PlanOptions){options->kernel, options->memory_limit}));
  const char *candidates[GPU_MOST_CANDIDATES];
  for (int i = 0; i < explanation->candidate_count; i++) candidates[i] = explanation->candidates[i];
  return make_plan(plan, device->ordinal, explanation->kernel, candidates, explanation->candidate_count,
                   explanation->workspace_bytes + staged_bytes);
}

static Status answer_explain(PyObject **plan, Call *call, const void *context) {
  (void)context;
  TRY(call_check(call));
  const HostOptions *options = &call->options.host;
  int device = call->device;
  int64_t staged_bytes = 0;
  if (device != ON_HOST)
    TRY(gemm_stage(&staged_bytes, call, NULL));
  else if (call_redirect_out(call))
    staged_bytes = call->result_bytes;
  if (device == ON_HOST && options_insist_on_gpu(&call->options))
    TRY(device_resolve(&device, options->where));
  Problem problem;
  TRY(first_problem(&problem, call));
  if (problem.m == 0) return make_plan(plan, device, "none", NULL, 0, 0);

  Placement placement = {0};
  TRY(call->device == ON_HOST ? gemm_place(&placement, &problem, options)
                              : device_describe(&placement.device, device));
  if (placement.device)
    return plan_on_gpu(plan, call, &problem, placement.device, call->device == ON_HOST ? 0 : staged_bytes);
  CpuExplanation cpu;
  TRY(cpu_explain(&cpu, &problem, options->kernel));
  return make_plan(plan, ON_HOST, cpu.kernel, cpu.candidates, cpu.candidate_count,
                   cpu.workspace_bytes + staged_bytes);
}

PyObject *explain_function(PyObject *module, PyObject *const *values, Py_ssize_t count, PyObject *keywords) {
  (void)module;
  return call_enter(&(Entry){.name = "explain", .answer = answer_explain},
                    (Vectorcall){values, count, keywords});
}

static Status answer_types(PyObject **pair, Call *call, const void *context) {
  (void)context;
  const ProductTypes *types = &call->product.types;
  TRY_PYTHON(*pair = Py_BuildValue("NN", dtype_of(types->sum),
                                   dtype_of_view(&call->result.view, call->result.is_long_long)));
  return STATUS_OK;
}

PyObject *types_function(PyObject *module, PyObject *const *values, Py_ssize_t count, PyObject *keywords) {
  (void)module;
  return call_enter(&(Entry){.name = "_types", .answer = answer_types},
                    (Vectorcall){values, count, keywords});
}

// Takes the reference to `item`.
static Status append(PyObject *list, PyObject *item) {
  OWNED PyObject *owned = item;
  TRY_PYTHON(owned && PyList_Append(list, owned) == 0);
  return STATUS_OK;
}

static Status answer_plan(PyObject **plan, Call *call, const void *hardware) {
  TRY(call_check(call));
  Problem problem;
  TRY(first_problem(&problem, call));
  if (problem.m == 0) return fail(STATUS_VALUE_ERROR, "an empty result has no plan");
  const HostOptions *options = &call->options.host;
  OWNED_EXPLANATION *explanation = NULL;
  TRY(new_explanation(&explanation));
  TRY(gpu_explain(explanation, hardware, &problem, &(PlanOptions){options->kernel, options->memory_limit}));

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
