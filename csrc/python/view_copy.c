// New copies of operands, and to_device. Ctrl-C stops those that the host waits for.
#include "python/allocation.h"
#include "python/arguments.h"
#include "python/dtypes.h"
#include "python/keep_alive.h"
#include "python/progress.h"
#include "python/reading.h"
#include "python/view.h"

static Status allocate_and_copy(Queue *queue, Operand *copy, const Operand *source, int64_t bytes) {
  static const Operand own = {.library = LIBRARY_CGEMM};
  CUgraph graph = NULL;
  if (queue) TRY(queue_graph(&graph, queue));
  TRY(allocate_like(copy, bytes, operand_on_gpu(copy) ? &own : NULL, graph));
  const CopyKind kind = !queue                   ? COPY_ON_HOST
                        : !operand_on_gpu(copy)  ? COPY_DOWNLOAD
                        : operand_on_gpu(source) ? COPY_ON_GPU
                                                 : COPY_UPLOAD;
  if (kind == COPY_ON_GPU) {
    queue_add(queue, source->stream), queue_add(queue, copy->stream);
    TRY(queue_begin(queue));
  }
  return WITHOUT_GIL(run_copy(&copy->view, &source->view, kind, queue, &interruption));
}

PyObject *view_copy(const Operand *source, int device, ElementType type, CUstream stream) {
  OR_RAISE(check_stack());
  OWNED_OPERAND copy;
  operand_start(&copy, NULL, "the copy");
  copy.device = device, copy.is_long_long = source->is_long_long;
  copy.view = source->view;
  copy.view.type = type, copy.view.flags = 0;
  int64_t bytes = 0;
  if (!tensor_make_compact_in_order(&copy.view, &bytes))
    return PyErr_Format(PyExc_MemoryError, "a copy of shape %s has more bytes than any memory",
                        tensor_shape_text(&copy.view).text);
  if (device == ON_HOST && !operand_on_gpu(source)) {
    OR_RAISE(allocate_and_copy(NULL, &copy, source, bytes));
  } else {
    Queue queue;
    CUstream own_stream = source->stream ? source->stream : CU_STREAM_LEGACY;
    OR_RAISE(
        queue_open(&queue, MAXIMUM(device, source->device), stream ? stream : own_stream, stream != NULL));
    OR_RAISE(queue_close(&queue,
                         hold_operands(&queue, source, 1, allocate_and_copy(&queue, &copy, source, bytes))));
  }
  return device == ON_HOST ? Py_NewRef(copy.object) : view_new(&copy);
}

PyObject *to_device_function(PyObject *Py_UNUSED(module), PyObject *arguments, PyObject *keywords) {
  PyObject *object = NULL, *device = Py_None, *dtype = Py_None;
  if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "O|OO:to_device",
                                   (char *[]){"x", "device", "dtype", NULL}, &object, &device, &dtype))
    return NULL;
  Library library = LIBRARY_OTHER;
  if (!PyList_Check(object) && !PyTuple_Check(object)) OR_RAISE(class_library(&library, object, "x"));
  if (library == LIBRARY_QUANTIZED) return PyObject_CallMethod(object, "_to_device", "OO", device, dtype);
  OWNED_OPERAND source;
  OR_RAISE(operand_read_alone(&source, object, "x"));
  int where = RUN_ON_CURRENT_GPU, ordinal = source.device;
  ElementType type = source.view.type;
  if (device != Py_None) OR_RAISE(device_read(&where, device));
  if (dtype != Py_None) OR_RAISE(dtype_read(&type, &source.is_long_long, dtype, "dtype"));
  if (where == RUN_ON_CPU)
    return PyErr_Format(PyExc_ValueError, "device must be a GPU, not 'cpu': TensorView(x) views host memory");
  if (TYPE_IS_COMPLEX(source.view.type) && !TYPE_IS_COMPLEX(type))
    return PyErr_Format(PyExc_TypeError, "dtype is %s, which would drop the imaginary part of x",
                        type_name(type));
  if (ordinal != ON_HOST && where >= 0 && where != ordinal)
    return PyErr_Format(PyExc_ValueError, "device is 'cuda:%d', but x is on cuda:%d", where, ordinal);
  if (ordinal == ON_HOST) OR_RAISE(device_resolve(&ordinal, where));
  return view_copy(&source, ordinal, type, NULL);
}
