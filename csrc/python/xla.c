// What cgemm/_jax needs of the custom call.
#include "python/call.h"
#include "python/functions.h"
#include "xla/custom_call.h"
#include "xla/paths.h"

static Status answer_description(PyObject **text, Call *call) {
  unsigned buffers = 0, transposed = 0;
  TRY_PYTHON(PyArg_Parse(call->leading, "(II)", &buffers, &transposed));
  call_conjugate(call);
  if (call->ending) TRY(call_place_reduction(call));
  CustomCall described;
  TRY(custom_call_describe(&described, &call->job, buffers, transposed));
  TRY_PYTHON(*text = PyBytes_FromStringAndSize((const char *)&described, sizeof described));
  return STATUS_OK;
}

DEFINE_ENTRY(xla_description_function, .name = "gemm", .answer = answer_description, .leads = LEADS_MASKS)

PyObject *xla_handler_function(PyObject *Py_UNUSED(module), PyObject *arguments) {
  int is_for_gpu = 0;
  if (!PyArg_ParseTuple(arguments, "p:_xla_handler", &is_for_gpu)) return NULL;
  if (is_for_gpu) OR_RAISE(paths_remember());
  return PyCapsule_New((void *)(is_for_gpu ? custom_call_on_gpu : custom_call_on_cpu), NULL, NULL);
}
