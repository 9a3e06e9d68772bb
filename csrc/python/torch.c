#include "python/torch.h"

#include "python/dlpack.h"

// Found when the first tensor is seen.
static struct {
  PyObject *module, *forward_mode, *is_grad_enabled, *increment_version, *is_tracing, *count_modes;
  PyObject *dtype_keyword, *dtypes[TYPE_COUNT];
  const DlpackExchange *exchange;  // NULL before PyTorch 2.10.
} torch;

static Status torch_start(void) {
  static const char TABLE_NAME[] = "dlpack_exchange_api";
  OWNED PyObject *parts = call_function("cgemm._torch.tensors", "torch_parts", "()");
  PyObject *module = NULL, *table = NULL;
  TRY_PYTHON(parts &&
             PyArg_ParseTuple(parts, "OOOOOOO", &module, &torch.forward_mode, &torch.is_grad_enabled,
                              &torch.increment_version, &torch.is_tracing, &torch.count_modes, &table));
  TRY_PYTHON(torch.dtype_keyword = PyTuple_Pack(1, names.dtype));
  const DlpackExchange *exchange =
      PyCapsule_IsValid(table, TABLE_NAME) ? PyCapsule_GetPointer(table, TABLE_NAME) : NULL;
  if (exchange && exchange->major == 1 && exchange->borrow) torch.exchange = exchange;
  Py_INCREF(parts);  // Kept for good, and with it all of the above.
  torch.module = module;
  return STATUS_OK;
}

// Takes the reference to `answer`.
static Status is_true(bool *yes, PyObject *answer) {
  TRY_PYTHON(answer);
  *yes = answer == Py_True;
  Py_DECREF(answer);
  return STATUS_OK;
}

// Where PyTorch cannot describe the tensor, it raises.
static Status describe(Operand *operand) {
  if (torch.exchange) {
    DlpackTensor tensor;
    TRY_PYTHON(torch.exchange->borrow(operand->object, &tensor) == 0);
    return dlpack_describe(operand, &tensor);
  }
  OWNED PyObject *capsule = PyObject_CallMethod(torch.module, "to_dlpack", "(O)", operand->object);
  TRY_PYTHON(capsule);
  return dlpack_read_capsule(operand, capsule);
}

static Status find_stream(Operand *operand) {
  if (torch.exchange) {
    void *stream = NULL;
    TRY_PYTHON(torch.exchange->current_stream(DLPACK_CUDA, operand->device, &stream) == 0);
    operand->stream = stream_of_handle((uintptr_t)stream);
    return STATUS_OK;
  }
  OWNED PyObject *stream = call_function("torch.cuda", "current_stream", "(i)", operand->device);
  TRY_PYTHON(stream);
  return stream_read(&operand->stream, stream, operand->name);
}

// Exports skip PyTorch's own guards: its lazy signs, and gradients in either direction.
static Status read_lazy_state(Operand *operand) {
  PyObject *tensor = operand->object;
  bool conjugated = false, negated = false;
  if (TYPE_IS_COMPLEX(operand->view.type))
    TRY(is_true(&conjugated, PyObject_CallMethodNoArgs(tensor, names.is_conj)));
  TRY(is_true(&negated, PyObject_CallMethodNoArgs(tensor, names.is_neg)));
  operand->view.flags = (conjugated ? ELEMENT_CONJUGATED : 0) | (negated ? ELEMENT_NEGATED : 0);

  TRY(is_true(&operand->needs_gradient, PyObject_GetAttr(tensor, names.requires_grad)));
  if (operand->needs_gradient)
    TRY(is_true(&operand->needs_gradient, PyObject_CallNoArgs(torch.is_grad_enabled)));
  PyObject *level = PyDict_GetItem(torch.forward_mode, names._current_level);
  if (level && PyLong_Check(level) && PyLong_AsLong(level) >= 0) {
    OWNED PyObject *checked =
        call_function("cgemm._torch.tensors", "refuse_tangent", "(Os)", tensor, operand->name);
    TRY_PYTHON(checked);
  }
  return STATUS_OK;
}

Status torch_read(Operand *operand) {
  if (!torch.module) TRY(torch_start());
  const Status status = describe(operand);
  if (status == STATUS_RAISED && PyErr_ExceptionMatches(PyExc_Exception)) {
    PyErr_Clear();
    OWNED PyObject *checked =
        call_function("cgemm._torch.tensors", "refuse_unless_lazy", "(Os)", operand->object, operand->name);
    TRY_PYTHON(checked);
    operand->library = LIBRARY_TORCH_OPERATOR;
    return STATUS_OK;
  }
  TRY(status);
  if (!operand->view.data && !tensor_is_empty(&operand->view)) {  // A functional tensor, or lazy zeros.
    operand->library = LIBRARY_TORCH_OPERATOR;
    return STATUS_OK;
  }
  TRY(tensor_check(&operand->view, operand->name));
  TRY(read_lazy_state(operand));
  return operand_on_gpu(operand) ? find_stream(operand) : STATUS_OK;
}

Status torch_is_recording(bool *recording) {
  TRY(is_true(recording, PyObject_CallNoArgs(torch.is_tracing)));
  OWNED PyObject *modes = PyObject_CallNoArgs(torch.count_modes);
  TRY_PYTHON(modes);
  if (*recording || !PyObject_IsTrue(modes)) return STATUS_OK;
  return is_true(recording, call_function("cgemm._torch.tensors", "torch_makes_a_graph", "()"));
}

// Not through the exchange table, whose tensors cannot be resized, and ignore record_stream.
Status torch_allocate(PyObject **tensor, TensorView *view, PyObject *model) {
  PyObject **dtype = &torch.dtypes[view->type];
  if (!*dtype) TRY_PYTHON(*dtype = PyObject_GetAttrString(torch.module, type_name(view->type)));
  OWNED PyObject *shape = tuple_of_integers(view->sizes, view->rank);
  PyObject *const arguments[] = {model, shape, *dtype};
  TRY_PYTHON(*tensor = shape ? PyObject_VectorcallMethod(names.new_empty, arguments, 2, torch.dtype_keyword)
                             : NULL);
  OWNED_OPERAND made;
  operand_start(&made, Py_NewRef(*tensor), "the result");
  TRY(describe(&made));
  view->data = made.view.data;
  if (!view->data && !tensor_is_empty(view))
    return fail(STATUS_TYPE_ERROR,
                "PyTorch gave a tensor without memory for the result, as it does under a fake mode");
  return STATUS_OK;
}

Status torch_mark_written(PyObject *tensor) {
  OWNED PyObject *tensors = torch.exchange ? PyTuple_Pack(1, tensor) : Py_NewRef(tensor);
  OWNED PyObject *done = tensors ? PyObject_CallOneArg(torch.increment_version, tensors) : NULL;
  TRY_PYTHON(done);
  return STATUS_OK;
}
