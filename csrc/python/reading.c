#include "python/reading.h"

#include "python/array_interface.h"
#include "python/dlpack.h"
#include "python/dtypes.h"
#include "python/torch.h"
#include "python/view.h"

static Status read_numpy(Operand *operand, PyArrayObject *array) {
  TensorView *view = &operand->view;
  PyArray_Descr *dtype = PyArray_DESCR(array);
  view->type = dtype_element_type(dtype);
  if (view->type == TYPE_NONE) return dtype_refuse(operand->name, dtype);
  view->data = PyArray_BYTES(array);
  view->flags = PyArray_ISBYTESWAPPED(array) && TYPE_BYTES(view->type) > 1 ? ELEMENT_BYTE_SWAPPED : 0;
  view->rank = PyArray_NDIM(array);
  for (int axis = 0; axis < view->rank; axis++)
    view->sizes[axis] = PyArray_DIM(array, axis), view->strides[axis] = PyArray_STRIDE(array, axis);
  operand->read_only = !PyArray_ISWRITEABLE(array);
  operand->is_long_long = dtype_is_long_long(dtype);
  // NumPy has checked the size, which is all that a contiguous array reaches.
  return PyArray_ISONESEGMENT(array) && view->data ? STATUS_OK : tensor_check(view, operand->name);
}

// Lists, frames and the like. What numpy.asarray gives may be a copy, so it is never written.
static Status read_through_numpy(Operand *operand) {
  Scalar number;  // An integer past 64 bits is a wrong value, where NumPy would see an object.
  ElementType type = TYPE_NONE;
  TRY(number_read(&number, &type, operand->object, operand->name));
  OWNED PyObject *contents =
      operand->library == LIBRARY_CONTAINER
          ? call_function("cgemm._containers.contents", "contents_of", "(Os)", operand->object, operand->name)
          : Py_NewRef(operand->object);
  TRY_PYTHON(contents);
  operand->memory = PyArray_FromAny(contents, NULL, 0, 0, 0, NULL);
  if (!operand->memory)
    return fail_from_exception(
        PyErr_ExceptionMatches(PyExc_ValueError) ? STATUS_VALUE_ERROR : STATUS_TYPE_ERROR, operand->name,
        "cannot be read as an array");
  Library library = LIBRARY_NUMPY;  // `__array__` may give a class that is refused, as netCDF4's does.
  if (!PyArray_CheckExact(operand->memory)) TRY(class_library(&library, operand->memory, operand->name));
  PyArrayObject *array = (PyArrayObject *)operand->memory;
  if (PyArray_TYPE(array) == NPY_OBJECT)
    return fail(STATUS_TYPE_ERROR,
                "%s is a %s that NumPy reads with dtype object: convert it to an array of numbers",
                operand->name, class_name(operand->object));
  TRY(read_numpy(operand, array));
  operand->read_only = true;
  return STATUS_OK;
}

static Status read_foreign(Operand *operand) {
  PyObject *object = operand->object;
  if (operand->library != LIBRARY_JAX) {  // Its interface has no stream, and no bfloat16.
    OWNED PyObject *interface = NULL;
    TRY(optional_attribute(&interface, object, names.__cuda_array_interface__));
    if (interface) return array_interface_read(operand, interface);
  }
  bool has_dlpack = false;
  TRY(dlpack_find_device(&has_dlpack, operand));
  if (operand_on_gpu(operand)) {
    operand->awaits_stream = operand->freed_at_will = true;
    return STATUS_OK;
  }
  // On the host NumPy's own protocol carries more types and strides.
  if (has_dlpack && !PyObject_HasAttr(object, names.__array__)) return dlpack_read(operand, NULL);
  return read_through_numpy(operand);
}

static Status view_read(Operand *operand) {
  const Operand *held = &((View *)operand->object)->held;
  operand->view = held->view;
  operand->device = held->device, operand->stream = held->stream;
  operand->freed_at_will = held->freed_at_will, operand->may_be_donated = held->may_be_donated;
  operand->read_only = held->read_only, operand->is_long_long = held->is_long_long;
  // The array's library may have moved on to another stream, and destroyed the one it had.
  const bool has_stream = operand_on_gpu(held) && held->object && !held->freed_at_will;
  if (!has_stream && !held->origin) return STATUS_OK;
  OWNED_OPERAND source;
  TRY(operand_read(&source, held->object, operand->name));
  if (held->origin && source.view.data != held->origin)
    return fail(STATUS_VALUE_ERROR,
                "%s points into a PyTorch tensor whose memory has moved, as by resize_ or share_memory_: "
                "view the tensor again",
                operand->name);
  if (has_stream) operand->stream = source.stream ? source.stream : CU_STREAM_LEGACY;
  return STATUS_OK;
}

Status operand_read(Operand *operand, PyObject *object, const char *name) {
  operand_start(operand, Py_NewRef(object), name);
  if (PyArray_CheckExact(object))
    operand->library = LIBRARY_NUMPY;
  else if (Py_IS_TYPE(object, &view_class))
    operand->library = LIBRARY_CGEMM;
  else
    TRY(class_library(&operand->library, object, name));
  switch (operand->library) {
    case LIBRARY_NUMPY:
      return PyArray_Check(object) ? read_numpy(operand, (PyArrayObject *)object)
                                   : read_through_numpy(operand);
    case LIBRARY_CGEMM: return view_read(operand);
    case LIBRARY_TORCH: return torch_read(operand);
    default: return operand->library >= LIBRARY_TORCH_OPERATOR ? STATUS_OK : read_foreign(operand);
  }
}

Status operand_read_alone(Operand *operand, PyObject *object, const char *name) {
  TRY(operand_read(operand, object, name));
  if (operand->library == LIBRARY_CONTAINER)
    TRY(read_foreign(operand));
  else if (operand->library >= LIBRARY_TORCH_OPERATOR)
    return fail(STATUS_TYPE_ERROR, "%s is a %s that has no memory of its own to view", name,
                class_name(object));
  if (operand->needs_gradient)
    return fail(STATUS_TYPE_ERROR, "%s requires gradients, which a TensorView cannot hold: detach it", name);
  if (operand->device == ON_ANY_GPU) TRY(device_current(&operand->device));
  if (operand_on_gpu(operand) && !operand->stream) operand->stream = CU_STREAM_LEGACY;
  return operand->awaits_stream ? dlpack_read(operand, CU_STREAM_LEGACY) : STATUS_OK;
}
