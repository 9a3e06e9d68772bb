#include "python/array_interface.h"

#include "cuda/device.h"
#include "python/dtypes.h"

static Status malformed(const Operand *operand, const char *problem) {
  return fail(STATUS_VALUE_ERROR, "%s has a malformed __cuda_array_interface__: %s", operand->name, problem);
}

// The same for the entry that Python has just failed to read.
static Status unreadable(const Operand *operand, const char *key) {
  char problem[96];
  (void)snprintf(problem, sizeof problem, "has a malformed '%s' in its __cuda_array_interface__", key);
  return fail_from_exception(STATUS_VALUE_ERROR, operand->name, problem);
}

// A new reference, or NULL where the entry is missing or None.
static PyObject *entry(PyObject *interface, PyObject *key) {
  PyObject *value = PyDict_GetItem(interface, key);
  return value == Py_None ? NULL : Py_XNewRef(value);
}

// The type strings of ml_dtypes, such as "<V2", name no type, so for those the array's own is asked for.
static Status read_type(Operand *operand, PyObject *interface) {
  OWNED PyObject *text = entry(interface, names.typestr);
  if (!text || !PyUnicode_Check(text)) return malformed(operand, "'typestr' is missing or is not a string");
  const char *code = PyUnicode_AsUTF8(text);
  TRY_PYTHON(code);
  OWNED PyObject *own = NULL;
  if (code[0] && (code[1] == 'V' || strcmp(code + 1, "f1") == 0))
    TRY(optional_attribute(&own, operand->object, names.dtype));
  PyArray_Descr *dtype = NULL;
  if (!PyArray_DescrConverter(own && PyArray_DescrCheck(own) ? own : text, &dtype))
    return fail_from_exception(STATUS_TYPE_ERROR, operand->name, "has a 'typestr' that is not supported");
  OWNED PyObject *reference = (PyObject *)dtype;
  TensorView *view = &operand->view;
  view->type = dtype_element_type(dtype);
  if (view->type == TYPE_NONE) return dtype_refuse(operand->name, dtype);
  view->flags = PyArray_ISNBO(dtype->byteorder) ? 0 : ELEMENT_BYTE_SWAPPED;
  return STATUS_OK;
}

static Status read_axes(Operand *operand, PyObject *interface) {
  TensorView *view = &operand->view;
  OWNED PyObject *shape = entry(interface, names.shape);
  OWNED PyObject *strides = entry(interface, names.strides);
  if (!shape) return malformed(operand, "'shape' is missing");
  if (read_integers(view->sizes, &view->rank, TENSOR_MOST_AXES, shape) != STATUS_OK)
    return unreadable(operand, "shape");
  int64_t bytes = 0;
  if (!strides)
    return tensor_make_compact(view, &bytes) ? STATUS_OK : malformed(operand, "its size overflows 64 bits");
  int count = 0;
  if (read_integers(view->strides, &count, TENSOR_MOST_AXES, strides) != STATUS_OK)
    return unreadable(operand, "strides");
  return count == view->rank ? STATUS_OK : malformed(operand, "'strides' and 'shape' differ in length");
}

static Status read_data(Operand *operand, PyObject *interface) {
  OWNED PyObject *data = entry(interface, names.data);
  if (!data || !PyTuple_Check(data) || PyTuple_GET_SIZE(data) != 2)
    return malformed(operand, "'data' is missing or is not a pair of a pointer and a read-only flag");
  OWNED PyObject *address = PyNumber_Index(PyTuple_GET_ITEM(data, 0));
  operand->view.data = address ? PyLong_AsVoidPtr(address) : NULL;
  const int read_only = PyErr_Occurred() ? -1 : PyObject_IsTrue(PyTuple_GET_ITEM(data, 1));
  if (read_only < 0) return unreadable(operand, "data");
  operand->read_only = read_only;
  return STATUS_OK;
}

// CuPy names the current stream of the current GPU, which need not be the array's.
static Status correct_cupy_stream(Operand *operand) {
  int current = 0;
  TRY(device_current(&current));
  if (operand->stream && (operand->device == current || operand->device == ON_ANY_GPU)) return STATUS_OK;
  OWNED PyObject *stream = call_function("cupy.cuda", "get_current_stream", "(i)",
                                         operand->device == ON_ANY_GPU ? current : operand->device);
  TRY_PYTHON(stream);
  return stream_read(&operand->stream, stream, operand->name);
}

static Status read_stream(Operand *operand, PyObject *interface) {
  OWNED PyObject *stream = entry(interface, names.stream);
  if (stream && !PyLong_Check(stream)) return malformed(operand, "'stream' is not an integer");
  // Numba gives None or 0 for the default stream, on which it does work.
  if (operand->library == LIBRARY_NUMBA)
    operand->stream = CU_STREAM_LEGACY;
  else if (stream && !PyObject_IsTrue(stream))
    return malformed(operand, "'stream' is 0, which the interface forbids as ambiguous");
  if (stream && stream_read(&operand->stream, stream, "'stream'") != STATUS_OK)
    return PyErr_Occurred() ? STATUS_RAISED : malformed(operand, status_message());
  if (operand->library == LIBRARY_CUPY) TRY(correct_cupy_stream(operand));
  operand->freed_at_will = !operand->stream;
  return STATUS_OK;
}

Status array_interface_read(Operand *operand, PyObject *interface) {
  if (!PyDict_Check(interface)) return malformed(operand, "it is not a dict");
  OWNED PyObject *mask = entry(interface, names.mask);
  if (mask) return fail(STATUS_TYPE_ERROR, "%s is a masked array, which is not supported", operand->name);
  operand->device = ON_ANY_GPU;
  TRY(read_type(operand, interface));
  TRY(read_axes(operand, interface));
  TRY(read_data(operand, interface));
  TRY(operand_locate(operand));
  return read_stream(operand, interface);
}

PyObject *array_interface_write(const Operand *operand) {
  const TensorView *view = &operand->view;
  if (type_is_from_ml_dtypes(view->type) || view->flags & (ELEMENT_CONJUGATED | ELEMENT_NEGATED))
    return PyErr_Format(PyExc_AttributeError,
                        "the array interface cannot describe this view: use DLPack or numpy()");
  const int bytes = TYPE_BYTES(view->type);
  const char order = (char)(bytes == 1                           ? NPY_IGNORE
                            : view->flags & ELEMENT_BYTE_SWAPPED ? NPY_OPPBYTE
                                                                 : NPY_NATBYTE);
  const char kind =
      (char)(TYPE_IS_UNSIGNED(view->type) && view->type != TYPE_BOOL ? 'u' : "bifc"[type_kind(view->type)]);
  const bool on_gpu = operand_on_gpu(operand);
  // An empty array's address must be null on a GPU. On the host, NumPy 2.2 takes a null one for a scalar.
  static max_align_t placeholder;
  void *address = view->data;
  if (on_gpu && tensor_is_empty(view)) address = NULL;
  if (!on_gpu && !address) address = &placeholder;
  PyObject *interface = Py_BuildValue("{s:i,s:N,s:N,s:N,s:(NN)}", "version", 3, "shape",
                                      tuple_of_integers(view->sizes, view->rank), "strides",
                                      tuple_of_integers(view->strides, view->rank), "typestr",
                                      PyUnicode_FromFormat("%c%c%d", order, kind, bytes), "data",
                                      PyLong_FromVoidPtr(address), PyBool_FromLong(operand->read_only));
  if (!interface || !on_gpu) return interface;
  OWNED PyObject *stream = PyLong_FromVoidPtr(operand->stream);
  if (!stream || PyDict_SetItem(interface, names.stream, stream) < 0) Py_CLEAR(interface);
  return interface;
}
