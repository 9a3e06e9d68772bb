// What every file of the module needs from Python and NumPy. Include it before any system header.
//
// Functions here return a Status like the rest of cgemm, STATUS_RAISED meaning that Python holds the error.
#pragma once
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL cgemm_numpy_api
#ifndef DEFINES_NUMPY_API
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>

#include "core/platform.h"
#include "core/status.h"

// Marks a variable whose reference, if it has one, is given up at the end of its scope.
#define OWNED __attribute__((cleanup(release_reference), unused))
INLINE void release_reference(PyObject **reference) {
  Py_XDECREF(*reference);
}

// For a call of Python's that has set an exception unless `outcome` is true.
#define TRY_PYTHON(outcome)               \
  do {                                    \
    const bool succeeded = (outcome);     \
    if (!succeeded) return STATUS_RAISED; \
  } while (0)

// TRY, in a function that returns an object to Python.
#define OR_RAISE(call)                                      \
  do {                                                      \
    const Status outcome = (call);                          \
    if (outcome != STATUS_OK) return raise_status(outcome); \
  } while (0)

// Runs a call that gives a Status, and may take long, while other Python threads run.
#define WITHOUT_GIL(call)                        \
  ({                                             \
    PyThreadState *thread = PyEval_SaveThread(); \
    const Status status_without_gil = (call);    \
    PyEval_RestoreThread(thread);                \
    status_without_gil;                          \
  })

// The same for a callback, which may be called with or without the GIL, and needs it.
#define WITH_GIL(call)                                \
  ({                                                  \
    const PyGILState_STATE gil = PyGILState_Ensure(); \
    const Status status_with_gil = (call);            \
    PyGILState_Release(gil);                          \
    status_with_gil;                                  \
  })

// For a PyMethodDef, whose flags say what the function really takes.
#define AS_METHOD(function) ((PyCFunction)(void (*)(void))(function))

// Strings that the common call looks up, made once.
// clang-format off
#define INTERNED_NAMES(NAME)                                                                                \
  NAME(__array__) NAME(__cuda_array_interface__) NAME(__cuda_stream__) NAME(__dlpack_device__)              \
  NAME(_current_level) NAME(cuda_stream) NAME(data) NAME(dtype) NAME(mask) NAME(offer)        \
  NAME(ptr) NAME(shape) NAME(stream) NAME(strides) NAME(typestr)
// clang-format on
typedef struct {
#define DECLARE(name) PyObject *name;
  INTERNED_NAMES(DECLARE)
#undef DECLARE
} Names;
extern Names names;

extern PyObject *cuda_error;  // The class CudaError.

Status support_start(void);

// Python counts calls and not their bytes, so it would let a callback that multiplies, without end, overflow
// the stack. This raises RecursionError first, and fails only as STATUS_RAISED.
Status check_stack(void);
bool stack_has_room(void);  // The same question, without the GIL.

// Sets the exception that a failed status stands for, and returns NULL.
PyObject *raise_status(Status status);

// `result`, whose reference it takes, or after a failure NULL and the exception.
PyObject *result_or_raise(Status status, PyObject *result);

// Turns Python's pending Exception into `status`, with the text "`name` `problem`: its first line", or
// with no name that line alone. KeyboardInterrupt, RecursionError and MemoryError stay as they are.
Status fail_from_exception(Status status, const char *name, const char *problem);

// module.function(*arguments), for a `format` of Py_BuildValue's that makes a tuple.
PyObject *call_function(const char *module, const char *function, const char *format, ...);

// For a call that is made for its effect: gives up its `result`, which is NULL if it has raised.
INLINE Status discard(PyObject *result) {
  Py_XDECREF(result);
  return result ? STATUS_OK : STATUS_RAISED;
}

// A new reference, or NULL where the object has no such attribute.
Status optional_attribute(PyObject **value, PyObject *object, PyObject *name);

PyObject *tuple_of_integers(const int64_t *values, int count);

// Reads a sequence of at most `capacity` integers. It fails only as STATUS_RAISED.
Status read_integers(int64_t *values, int *count, int capacity, PyObject *sequence);

INLINE const char *class_name(PyObject *object) {
  return Py_TYPE(object)->tp_name;
}
