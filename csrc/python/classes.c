#include "python/classes.h"

enum { CONTAINER = -1 };  // As in cgemm._libraries.Library.

static Status classify(long *number, PyObject *object, const char *name, bool in_list) {
  enum { MOST_CLASSES = 256 };  // So that classes made in a loop are not kept for ever.
  static PyObject *numbers;
  static PyObject *last_class;  // A call asks about one class several times.
  static long last_number;
  PyObject *class = (PyObject *)Py_TYPE(object);
  *number = last_number;
  if (class == last_class) return STATUS_OK;
  if (!numbers) TRY_PYTHON(numbers = PyDict_New());
  OWNED PyObject *found = Py_XNewRef(PyDict_GetItem(numbers, class));
  if (!found) {
    TRY_PYTHON(found = call_function("cgemm._libraries", "library_of", "(ON)", class,
                                     PyUnicode_FromFormat(in_list ? "an item of %s" : "%s", name)));
    if (PyDict_GET_SIZE(numbers) >= MOST_CLASSES) PyDict_Clear(numbers);
    TRY_PYTHON(PyDict_SetItem(numbers, class, found) == 0);
  }
  *number = last_number = PyLong_AsLong(found);
  Py_XSETREF(last_class, Py_NewRef(class));
  return STATUS_OK;
}

Status class_library(Library *library, PyObject *object, const char *name) {
  long number = 0;
  TRY(classify(&number, object, name, false));
  *library = number == CONTAINER ? LIBRARY_OTHER : (Library)number;
  return STATUS_OK;
}

// NumPy would read the items of a list without their masks, units, nulls and labels.
// NOLINTNEXTLINE(misc-no-recursion): it goes no deeper than an array has axes.
static Status search(bool *found, PyObject *object, const char *name, int depth) {
  if (PyArray_CheckExact(object) || PyFloat_CheckExact(object) || PyLong_CheckExact(object)) return STATUS_OK;
  if (!PyList_Check(object) && !PyTuple_Check(object)) {
    long number = 0;
    TRY(classify(&number, object, name, depth > 0));
    *found |= number == CONTAINER;
    return STATUS_OK;
  }
  if (depth == TENSOR_MOST_AXES)
    return fail(STATUS_VALUE_ERROR, "%s cannot be read as an array: it has more than %d axes", name, depth);
  for (Py_ssize_t i = 0; i < PySequence_Fast_GET_SIZE(object); i++) {
    OWNED PyObject *item = Py_NewRef(PySequence_Fast_GET_ITEM(object, i));
    TRY(search(found, item, name, depth + 1));
  }
  return STATUS_OK;
}

Status class_find_container(bool *found, PyObject *object, const char *name) {
  return search(found, object, name, 0);
}
