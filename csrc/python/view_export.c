// A TensorView for other libraries: NumPy arrays, the array interfaces and DLPack.
#include "python/view.h"

#include "cuda/stream.h"
#include "python/allocation.h"
#include "python/array_interface.h"
#include "python/dlpack.h"
#include "python/dtypes.h"
#include "python/reading.h"

// An export reads the view anew, which finds its present stream and whether its memory is still there.
static const char NAME[] = "the view";

// An exported array holds a bare address, which it cannot check as the view does.
static Status mark_exported(const View *self) {
  gpu_memory_mark_shared(self->held.memory);
  if (!self->held.origin) return STATUS_OK;
  return discard(call_function("cgemm._torch.storage", "forbid_resizing", "(O)", self->held.object));
}

static bool numpy_can_share(const Operand *operand) {
  return !operand_on_gpu(operand) && !(operand->view.flags & (ELEMENT_CONJUGATED | ELEMENT_NEGATED));
}

static PyObject *share_with_numpy(View *self) {
  OWNED_OPERAND operand;
  OR_RAISE(operand_read(&operand, (PyObject *)self, NAME));
  const TensorView *view = &operand.view;
  PyArray_Descr *dtype = dtype_of_view(view, self->held.is_long_long);
  if (!dtype) return NULL;
  PyObject *array =
      PyArray_NewFromDescr(&PyArray_Type, dtype, view->rank, view->sizes, view->strides, view->data,
                           self->held.read_only || !view->data ? 0 : NPY_ARRAY_WRITEABLE, NULL);
  if (array && PyArray_SetBaseObject((PyArrayObject *)array, Py_NewRef(self)) < 0) Py_CLEAR(array);
  return array;
}

static PyObject *copy_of(View *self, int device, CUstream stream) {
  OWNED_OPERAND source;
  OR_RAISE(operand_read(&source, (PyObject *)self, NAME));
  return view_copy(&source, device, source.view.type, stream);
}

PyObject *view_elements(View *self) {
  return numpy_can_share(&self->held) ? share_with_numpy(self) : copy_of(self, ON_HOST, NULL);
}

PyObject *view_numpy(View *self, PyObject *Py_UNUSED(unused)) {
  PyObject *array = view_elements(self);
  return array && numpy_can_share(&self->held) ? result_or_raise(mark_exported(self), array) : array;
}

// NumPy converts the array to `dtype` itself.
PyObject *view_array(View *self, PyObject *arguments, PyObject *keywords) {
  PyObject *dtype = Py_None, *copy = Py_None;
  if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "|OO:__array__", (char *[]){"dtype", "copy", NULL},
                                   &dtype, &copy))
    return NULL;
  if (copy == Py_False && !numpy_can_share(&self->held))
    return PyErr_Format(PyExc_ValueError, "NumPy cannot have this view without a copy");
  return copy == Py_True ? copy_of(self, ON_HOST, NULL) : view_numpy(self, NULL);
}

PyObject *view_interface(View *self, void *of_gpu) {
  if (operand_on_gpu(&self->held) != (of_gpu != NULL))
    return PyErr_Format(PyExc_AttributeError, of_gpu ? "a view on the host has no __cuda_array_interface__"
                                                     : "a view on a GPU has no __array_interface__");
  OWNED_OPERAND operand;
  OR_RAISE(operand_read(&operand, (PyObject *)self, NAME));
  PyObject *interface = array_interface_write(&operand);
  return interface ? result_or_raise(mark_exported(self), interface) : NULL;
}

PyObject *view_dlpack_device(View *self, PyObject *Py_UNUSED(unused)) {
  return Py_BuildValue("ii", operand_on_gpu(&self->held) ? DLPACK_CUDA : DLPACK_CPU,
                       MAXIMUM(self->held.device, 0));
}

// A graph cannot wait for a stream outside it.
static Status follow_producer(Queue *queue, CUstream producer) {
  bool capturing = false;
  TRY(queue_is_capturing(&capturing, queue));
  return capturing && producer == CU_STREAM_LEGACY ? STATUS_OK : stream_follow(queue->stream, producer);
}

// None is the default stream, and -1, which gives NULL, asks for no order.
static Status read_consumer(CUstream *consumer, PyObject *object) {
  int overflow = 0;
  const bool unordered =
      PyLong_Check(object) && PyLong_AsLongAndOverflow(object, &overflow) == -1 && !overflow;
  *consumer = unordered ? NULL : CU_STREAM_LEGACY;
  return unordered || object == Py_None ? STATUS_OK : stream_read(consumer, object, "stream");
}

static PyObject *export_capsule(PyObject *array, CUstream consumer, bool versioned, bool copied) {
  OWNED_OPERAND operand;
  OR_RAISE(operand_read(&operand, array, NAME));
  if (Py_IS_TYPE(array, &view_class)) OR_RAISE(mark_exported((View *)array));
  if (consumer && operand_on_gpu(&operand)) {
    Queue queue;
    OR_RAISE(queue_open(&queue, operand.device, consumer, true));
    OR_RAISE(queue_close(&queue, follow_producer(&queue, operand.stream)));
  }
  return dlpack_write(&operand, versioned, copied);
}

PyObject *view_dlpack(View *self, PyObject *arguments, PyObject *keywords) {
  PyObject *stream = Py_None, *version = Py_None, *wanted = Py_None, *copy = Py_None;
  if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "|$OOOO:__dlpack__",
                                   (char *[]){"stream", "max_version", "dl_device", "copy", NULL}, &stream,
                                   &version, &wanted, &copy))
    return NULL;
  int major = 0, minor = 0, device = self->held.device;
  if (version != Py_None && !PyArg_Parse(version, "(ii)", &major, &minor)) return NULL;
  if (wanted != Py_None) {
    int type = 0, ordinal = 0;
    if (!PyArg_Parse(wanted, "(ii)", &type, &ordinal)) return NULL;
    if (type != DLPACK_CPU && (type != DLPACK_CUDA || ordinal < 0 || ordinal != device))
      return PyErr_Format(PyExc_BufferError, "the view cannot be exported to DLPack device %R", wanted);
    if (type == DLPACK_CPU) device = ON_HOST;
  }
  CUstream consumer = NULL;
  if (device != ON_HOST) OR_RAISE(read_consumer(&consumer, stream));
  const bool versioned = major >= 1;
  const char *obstacle =
      device != self->held.device ? "it is on another device" : dlpack_obstacle(&self->held, versioned);
  if (!obstacle && copy != Py_True) return export_capsule((PyObject *)self, consumer, versioned, false);
  if (copy == Py_False)
    return PyErr_Format(PyExc_BufferError, "the view cannot be exported without a copy: %s", obstacle);
  // A copy belongs on the consumer's stream, and so in its graph. The default stream can join no graph.
  OWNED PyObject *copied = copy_of(self, device, consumer == CU_STREAM_LEGACY ? NULL : consumer);
  return copied ? export_capsule(copied, consumer, versioned, true) : NULL;
}
