#include "python/support.h"

#include <pthread.h>
#include <stdarg.h>

Names names;
PyObject *cuda_error;

Status support_start(void) {
#define INTERN(name) TRY_PYTHON(names.name = PyUnicode_InternFromString(#name));
  INTERNED_NAMES(INTERN)
#undef INTERN
  TRY_PYTHON(cuda_error = PyErr_NewExceptionWithDoc(
                 "cgemm.CudaError", "The GPU, its driver or NVRTC failed. The message says what to do.",
                 PyExc_RuntimeError, NULL));
  return STATUS_OK;
}

// The lowest address of this thread's stack; 1 where the system does not tell.
static uintptr_t find_stack_end(void) {
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return 1;
  void *end = NULL;
  size_t bytes = 0;
  const bool found = pthread_attr_getstack(&attributes, &end, &bytes) == 0;
  pthread_attr_destroy(&attributes);
  return found ? (uintptr_t)end : 1;
}

static uintptr_t stack_bytes_left(void) {
  static _Thread_local uintptr_t end;
  if (!end) end = find_stack_end();
  return (uintptr_t)__builtin_frame_address(0) - end;
}

enum { NEEDED_KIB = 192 };  // Our deepest chain of calls takes about half.

bool stack_has_room(void) {
  return stack_bytes_left() >= NEEDED_KIB << 10;
}

Status check_stack(void) {
  if (stack_has_room()) return STATUS_OK;
  PyErr_Format(
      PyExc_RecursionError,
      "cgemm needs %d KiB of this thread's stack, and %zu are left: look for a call that repeats itself, "
      "or raise threading.stack_size",
      NEEDED_KIB, (size_t)stack_bytes_left() >> 10);
  return STATUS_RAISED;
}

PyObject *raise_status(Status status) {
  if (status == STATUS_RAISED) return NULL;
  PyObject *const classes[] = {[STATUS_VALUE_ERROR] = PyExc_ValueError,
                               [STATUS_TYPE_ERROR] = PyExc_TypeError,
                               [STATUS_MEMORY_ERROR] = PyExc_MemoryError,
                               [STATUS_CUDA_ERROR] = cuda_error};
  return PyErr_Format(classes[status], "%s", status_message());
}

PyObject *result_or_raise(Status status, PyObject *result) {
  if (status == STATUS_OK) return result;
  Py_XDECREF(result);
  return raise_status(status);
}

Status fail_from_exception(Status status, const char *name, const char *problem) {
  if (!PyErr_ExceptionMatches(PyExc_Exception) || PyErr_ExceptionMatches(PyExc_RecursionError) ||
      (status != STATUS_MEMORY_ERROR && PyErr_ExceptionMatches(PyExc_MemoryError)))
    return STATUS_RAISED;
  OWNED PyObject *class = NULL;
  OWNED PyObject *error = NULL;
  OWNED PyObject *traceback = NULL;
  PyErr_Fetch(&class, &error, &traceback);
  PyErr_NormalizeException(&class, &error, &traceback);
  OWNED PyObject *text = PyObject_Str(error);
  const char *reason = text ? PyUnicode_AsUTF8(text) : NULL;
  TRY_PYTHON(reason);
  const int length = (int)strcspn(reason, "\n");
  return name ? fail(status, "%s %s: %.*s", name, problem, length, reason)
              : fail(status, "%.*s", length, reason);
}

PyObject *call_function(const char *module, const char *function, const char *format, ...) {
  va_list values;
  va_start(values, format);
  OWNED PyObject *arguments = Py_VaBuildValue(format, values);
  va_end(values);
  OWNED PyObject *imported = arguments ? PyImport_ImportModule(module) : NULL;
  OWNED PyObject *callable = imported ? PyObject_GetAttrString(imported, function) : NULL;
  return callable ? PyObject_Call(callable, arguments, NULL) : NULL;
}

Status optional_attribute(PyObject **value, PyObject *object, PyObject *name) {
  *value = PyObject_GetAttr(object, name);
  if (*value) return STATUS_OK;
  TRY_PYTHON(PyErr_ExceptionMatches(PyExc_AttributeError));
  PyErr_Clear();
  return STATUS_OK;
}

PyObject *tuple_of_integers(const int64_t *values, int count) {
  PyObject *tuple = PyTuple_New(count);
  for (int i = 0; tuple && i < count; i++) {
    PyObject *value = PyLong_FromLongLong(values[i]);
    PyTuple_SET_ITEM(tuple, i, value);
    if (!value) Py_CLEAR(tuple);
  }
  return tuple;
}

Status read_integers(int64_t *values, int *count, int capacity, PyObject *sequence) {
  OWNED PyObject *tuple = PySequence_Tuple(sequence);
  TRY_PYTHON(tuple);
  if (PyTuple_GET_SIZE(tuple) > capacity) {
    PyErr_Format(PyExc_ValueError, "%zd axes are more than the limit of %d", PyTuple_GET_SIZE(tuple),
                 capacity);
    return STATUS_RAISED;
  }
  *count = (int)PyTuple_GET_SIZE(tuple);
  for (int i = 0; i < *count; i++) {
    values[i] = PyLong_AsLongLong(PyTuple_GET_ITEM(tuple, i));
    TRY_PYTHON(values[i] != -1 || !PyErr_Occurred());
  }
  return STATUS_OK;
}
