#include "python/operand.h"

#include "cuda/device.h"
#include "cuda/pointer.h"

void operand_start(Operand *operand, PyObject *object, const char *name) {
  // In two, since GCC clears more at once with a string instruction, which is slow to start.
  memset(operand, 0, offsetof(Operand, array));
  memset(&operand->array, 0, offsetof(Array, view.sizes));
  operand->name = name;
  operand->object = object;
  operand->device = ON_HOST;
}

void operand_release(Operand *operand) {
  Py_CLEAR(operand->memory);
  Py_CLEAR(operand->object);
}

Status operand_locate(Operand *operand) {
  TRY(tensor_check(&operand->view, operand->name));
  if (!operand_on_gpu(operand) || tensor_is_empty(&operand->view)) return STATUS_OK;
  const Span span = tensor_span(&operand->view);
  return pointer_locate(&operand->device, span.begin, span.end, operand->name);
}

// A new reference to the stream's handle, or to the object itself if it does not offer one.
static Status find_handle(PyObject **handle, PyObject *object) {
  OWNED PyObject *protocol = NULL;
  TRY(optional_attribute(&protocol, object, names.__cuda_stream__));
  if (protocol) {
    OWNED PyObject *version_and_handle =
        PyCallable_Check(protocol) ? PyObject_CallNoArgs(protocol) : Py_NewRef(protocol);
    TRY_PYTHON(*handle = version_and_handle ? PySequence_GetItem(version_and_handle, 1) : NULL);
    return STATUS_OK;
  }
  TRY(optional_attribute(handle, object, names.cuda_stream));
  if (!*handle) TRY(optional_attribute(handle, object, names.ptr));
  if (!*handle) *handle = Py_NewRef(object);
  return STATUS_OK;
}

Status stream_read(CUstream *stream, PyObject *object, const char *name) {
  enum { LOWEST_ADDRESS = 1 << 16 };  // Handles past 2 are addresses, which the driver reads unchecked.
  OWNED PyObject *handle = PyLong_Check(object) ? Py_NewRef(object) : NULL;
  if (!handle) TRY(find_handle(&handle, object));
  if (!PyIndex_Check(handle) || PyBool_Check(handle))
    return fail(STATUS_TYPE_ERROR, "%s must be a CUDA stream or its handle, not %s", name,
                class_name(object));
  const long long value = PyLong_AsLongLong(handle);
  if (value == -1 && PyErr_Occurred())
    return fail_from_exception(STATUS_VALUE_ERROR, name, "is no stream's handle");
  if (value < 0 || (value > (intptr_t)CU_STREAM_PER_THREAD && value < LOWEST_ADDRESS))
    return fail(STATUS_VALUE_ERROR, "%s is %lld, which is no stream's handle", name, value);
  *stream = stream_of_handle((uintptr_t)value);
  return STATUS_OK;
}
