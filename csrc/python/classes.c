// What an object's class says of it. Python looks at each class once, and raises for those that are refused.
#include "python/operand.h"

static Status classify(Library *library, PyObject *object, const char *name, bool in_list) {
  enum { MOST_CLASSES = 256 };  // So that classes made in a loop are not kept for ever.
  static PyObject *numbers;
  static PyObject *last_class;  // A call asks about one class several times.
  static Library last_library;
  PyObject *class = (PyObject *)Py_TYPE(object);
  *library = last_library;
  if (class == last_class) return STATUS_OK;
  if (!numbers) TRY_PYTHON(numbers = PyDict_New());
  OWNED PyObject *found = Py_XNewRef(PyDict_GetItem(numbers, class));
  if (!found) {
    TRY_PYTHON(found = call_function("cgemm._libraries.classes", "library_of", "(ON)", class,
                                     PyUnicode_FromFormat(in_list ? "an item of %s" : "%s", name)));
    if (PyDict_GET_SIZE(numbers) >= MOST_CLASSES) PyDict_Clear(numbers);
    TRY_PYTHON(PyDict_SetItem(numbers, class, found) == 0);
  }
  *library = last_library = (Library)PyLong_AsLong(found);
  Py_XSETREF(last_class, Py_NewRef(class));
  return STATUS_OK;
}

// NumPy would read the items of a list without their masks, units, nulls and labels.
// NOLINTNEXTLINE(misc-no-recursion): it goes no deeper than an array has axes.
static Status search(Library *library, PyObject *object, const char *name, int depth) {
  *library = LIBRARY_OTHER;
  if (PyArray_CheckExact(object) || PyFloat_CheckExact(object) || PyLong_CheckExact(object)) return STATUS_OK;
  if (!PyList_Check(object) && !PyTuple_Check(object)) return classify(library, object, name, depth > 0);
  if (depth == TENSOR_MOST_AXES)
    return fail(STATUS_VALUE_ERROR, "%s cannot be read as an array: it has more than %d axes", name, depth);
  for (Py_ssize_t i = 0; i < PySequence_Fast_GET_SIZE(object); i++) {
    OWNED PyObject *item = Py_NewRef(PySequence_Fast_GET_ITEM(object, i));
    Library found;
    TRY(search(&found, item, name, depth + 1));
    if (found == LIBRARY_CONTAINER) *library = found;
  }
  return STATUS_OK;
}

Status class_library(Library *library, PyObject *object, const char *name) {
  return search(library, object, name, 0);
}
