#include "python/view.h"

PyObject *view_new(const Operand *operand) {
  View *self = PyObject_GC_New(View, &view_class);
  if (!self) return NULL;
  const bool is_view = operand->object && Py_IS_TYPE(operand->object, &view_class);
  self->held = is_view ? ((View *)operand->object)->held : *operand;  // Views do not form chains.
  Py_XINCREF(self->held.object);
  Py_XINCREF(self->held.memory);
  self->weak_references = NULL;
  PyObject_GC_Track(self);
  return (PyObject *)self;
}

PyObject *view_tensor_behind(const Operand *operand) {
  while (operand->library != LIBRARY_TORCH) {
    PyObject *array = operand->object;
    while (array && PyArray_Check(array)) array = PyArray_BASE((PyArrayObject *)array);
    if (!array || !Py_IS_TYPE(array, &view_class)) return NULL;
    operand = &((View *)array)->held;
  }
  return operand->object;
}
