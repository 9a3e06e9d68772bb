#include "python/jax.h"

Status jax_offer(PyObject **result, const Arguments *arguments) {
  PyObject *a = arguments->a;
  if (PyArray_CheckExact(a) || PyList_Check(a) || PyTuple_Check(a)) return STATUS_OK;
  Library library = LIBRARY_OTHER;
  TRY(class_library(&library, a, "a"));
  if (library != LIBRARY_JAX && library != LIBRARY_JAX_TRACER) return STATUS_OK;
  TRY(class_library(&library, arguments->b, "b"));
  if (library == LIBRARY_QUANTIZED || arguments->group_sizes) return STATUS_OK;
  TRY_PYTHON(*result = call_function("cgemm._jax.call", "offer", "(N)", arguments_by_name(arguments)));
  if (*result == Py_NotImplemented) Py_CLEAR(*result);
  return STATUS_OK;
}
