#include "python/torch.h"

#include "python/dlpack.h"

// From PyTorch's stable C interface, in which a tensor is the address of a pointer to its implementation.
typedef int32_t (*StorageQuery)(void *tensor, int64_t *answer);

// Found when the first tensor is seen.
static struct {
  PyObject *module, *forward_mode, *is_grad_enabled, *is_inferring, *increment_version, *is_tracing;
  PyObject *count_modes, *is_autocasting, *has_storage, *plain_classes, *dtypes[TYPE_COUNT];
  PyObject *allocators[2];  // For the host, and for a GPU.
  PyObject *current_gpu;
  PyObject *requires_gradient;  // The class's descriptor, which spares each operand a search.
  const DlpackExchange *exchange;
  StorageQuery storage_offset, storage_bytes;
  Py_ssize_t handle_offset;  // Of that pointer, in a tensor's object.
  Py_ssize_t keys_offset;    // Of its dispatch keys, in the implementation.
  unsigned long long negated_key, conjugated_key, ordinary_keys;
} torch;

static Status torch_start(void) {
  static const char TABLE_NAME[] = "dlpack_exchange_api";
  OWNED PyObject *parts = call_function("cgemm._torch.tensors", "torch_parts", "()");
  PyObject *module = NULL, *table = NULL;
  unsigned long long storage_offset = 0, storage_bytes = 0;
  TRY_PYTHON(parts &&
             PyArg_ParseTuple(parts, "OOOOOOOOOOOOOOOnnKKKKK", &module, &torch.forward_mode,
                              &torch.is_grad_enabled, &torch.is_inferring, &torch.increment_version,
                              &torch.is_tracing, &torch.count_modes, &torch.is_autocasting,
                              &torch.has_storage, &torch.plain_classes, &torch.allocators[0],
                              &torch.allocators[1], &torch.current_gpu, &torch.requires_gradient, &table,
                              &torch.handle_offset, &torch.keys_offset, &torch.negated_key,
                              &torch.conjugated_key, &torch.ordinary_keys, &storage_offset, &storage_bytes));
  TRY_PYTHON(torch.exchange = PyCapsule_GetPointer(table, TABLE_NAME));
  if (torch.exchange->major != 1 || !torch.exchange->borrow)
    return fail(STATUS_TYPE_ERROR, "this PyTorch lends no tensors through DLPack 1: upgrade cgemm");
  torch.storage_offset = (StorageQuery)(uintptr_t)storage_offset;
  torch.storage_bytes = (StorageQuery)(uintptr_t)storage_bytes;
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

static void *handle_of(PyObject *tensor) {
  return (char *)tensor + torch.handle_offset;
}

// They tell at once what would take a call for each question.
static uint64_t dispatch_keys(PyObject *tensor) {
  uint64_t keys;
  memcpy(&keys, *(const char **)handle_of(tensor) + torch.keys_offset, sizeof keys);
  return keys;
}

// Where PyTorch cannot describe the tensor, it raises.
static Status describe(Operand *operand) {
  DlpackTensor tensor;
  TRY_PYTHON(torch.exchange->borrow(operand->object, &tensor) == 0);
  return dlpack_describe(operand, &tensor);
}

// A storage can shrink under its tensors, which keep their shapes. That of a functional tensor, or of lazy
// zeros, has a size and no memory.
static Status check_storage(bool *has_memory, const Operand *operand) {
  const TensorView *view = &operand->view;
  void *tensor = handle_of(operand->object);
  int64_t offset = 0, bytes = 0;
  if (torch.storage_offset(tensor, &offset) != 0 || torch.storage_bytes(tensor, &bytes) != 0)
    return fail(STATUS_TYPE_ERROR, "%s is a tensor without a storage", operand->name);
  const uint64_t first = (uint64_t)offset * TYPE_BYTES(view->type);
  uint64_t end = first + TYPE_BYTES(view->type);
  for (int axis = 0; axis < view->rank; axis++)  // No stride is negative.
    end += (uint64_t)(view->sizes[axis] - 1) * (uint64_t)view->strides[axis];
  if (end > (uint64_t)bytes)
    return fail(STATUS_VALUE_ERROR,
                "%s needs %llu bytes of its PyTorch storage, which has %lld: its memory has moved or been "
                "freed, as FSDP's parameters are outside their module's forward and backward",
                operand->name, (unsigned long long)end, (long long)bytes);
  *has_memory = view->data && (uintptr_t)view->data != first;
  return STATUS_OK;
}

// Inference mode records nothing, even where `enable_grad` is called inside it.
static Status is_recording(bool *yes) {
  bool is_inferring = false;
  TRY(is_true(yes, PyObject_CallNoArgs(torch.is_grad_enabled)));
  if (*yes) TRY(is_true(&is_inferring, PyObject_CallNoArgs(torch.is_inferring)));
  *yes &= !is_inferring;
  return STATUS_OK;
}

// Exports skip PyTorch's own guards: its lazy signs, and gradients in either direction.
static Status read_lazy_state(Operand *operand) {
  PyObject *tensor = operand->object;
  const uint64_t keys = dispatch_keys(tensor);
  const bool conjugated = TYPE_IS_COMPLEX(operand->view.type) && keys & torch.conjugated_key,
             negated = keys & torch.negated_key;
  operand->view.flags = (conjugated ? ELEMENT_CONJUGATED : 0) | (negated ? ELEMENT_NEGATED : 0);

  const descrgetfunc get = Py_TYPE(torch.requires_gradient)->tp_descr_get;
  TRY(is_true(&operand->needs_gradient, get(torch.requires_gradient, tensor, NULL)));
  if (operand->needs_gradient) TRY(is_recording(&operand->needs_gradient));
  PyObject *level = PyDict_GetItemWithError(torch.forward_mode, names._current_level);
  TRY_PYTHON(level || !PyErr_Occurred());
  if (operand->needs_gradient || !level || !PyLong_Check(level) || PyLong_AsLong(level) < 0) return STATUS_OK;
  return is_true(&operand->needs_gradient,
                 call_function("cgemm._torch.tensors", "has_tangent", "(O)", tensor));
}

// A refusal costs a millisecond, so unusual tensors, such as torch.func's, are asked beforehand.
static Status try_to_describe(bool *described, Operand *operand) {
  *described = true;
  if (dispatch_keys(operand->object) & ~torch.ordinary_keys)
    TRY(is_true(described, PyObject_CallOneArg(torch.has_storage, operand->object)));
  const Status status = *described ? describe(operand) : STATUS_OK;
  if (status != STATUS_RAISED || !PyErr_ExceptionMatches(PyExc_Exception)) return status;
  PyErr_Clear();
  *described = false;
  return STATUS_OK;
}

Status torch_read(Operand *operand) {
  if (!torch.module) TRY(torch_start());
  bool described = false;
  TRY(try_to_describe(&described, operand));
  if (!described) {
    operand->library = LIBRARY_TORCH_OPERATOR;
    return discard(
        call_function("cgemm._torch.tensors", "refuse_unless_lazy", "(Os)", operand->object, operand->name));
  }
  bool has_memory = true;
  if (!tensor_is_empty(&operand->view)) TRY(check_storage(&has_memory, operand));
  if (!has_memory) {
    operand->library = LIBRARY_TORCH_OPERATOR;
    return STATUS_OK;
  }
  TRY(tensor_check(&operand->view, operand->name));
  TRY(read_lazy_state(operand));
  if (!operand_on_gpu(operand)) return STATUS_OK;
  void *stream = NULL;
  TRY_PYTHON(torch.exchange->current_stream(DLPACK_CUDA, operand->device, &stream) == 0);
  operand->stream = stream_of_handle((uintptr_t)stream);
  return STATUS_OK;
}

Status torch_intervenes(bool *intervenes) {
  PyObject *const questions[] = {torch.is_tracing, torch.count_modes, torch.is_autocasting};
  *intervenes = false;
  for (int i = 0; i < COUNT_OF(questions) && !*intervenes; i++) {
    OWNED PyObject *answer = PyObject_CallNoArgs(questions[i]);
    TRY_PYTHON(answer);
    *intervenes = PyObject_IsTrue(answer) == 1;
  }
  return STATUS_OK;
}

bool torch_is_plain(PyObject *tensor) {
  return PySet_Contains(torch.plain_classes, (PyObject *)Py_TYPE(tensor)) == 1;
}

static Status find_data(Operand *array) {
  TRY_PYTHON(array->object);
  OWNED_OPERAND made;
  operand_start(&made, Py_NewRef(array->object), "the result");
  TRY(describe(&made));
  array->view.data = made.view.data;
  return STATUS_OK;
}

static Status is_on_current_device(bool *yes, const Operand *array) {
  *yes = true;
  if (!operand_on_gpu(array)) return STATUS_OK;
  OWNED PyObject *ordinal = PyObject_CallNoArgs(torch.current_gpu);
  TRY_PYTHON(ordinal);
  *yes = PyLong_AsLong(ordinal) == array->device;
  return STATUS_OK;
}

// Not through the exchange table, whose tensors cannot be resized, and ignore record_stream. Compiled models
// allocate as this does first, past the dispatcher and on the current device, in half the time of
// `new_empty`.
Status torch_allocate(Operand *array, PyObject *model) {
  const TensorView *view = &array->view;
  PyObject **dtype = &torch.dtypes[view->type];
  if (!*dtype) TRY_PYTHON(*dtype = PyObject_GetAttrString(torch.module, type_name(view->type)));
  int64_t steps[COUNT_OF(view->sizes)];
  for (int axis = 0; axis < view->rank; axis++) steps[axis] = view->strides[axis] / TYPE_BYTES(view->type);
  OWNED PyObject *shape = tuple_of_integers(view->sizes, view->rank);
  OWNED PyObject *strides = shape ? tuple_of_integers(steps, view->rank) : NULL;
  TRY_PYTHON(strides);
  bool is_current = false;
  TRY(is_on_current_device(&is_current, array));
  if (is_current && !tensor_is_empty(view) && torch_is_plain(model)) {
    PyObject *const arguments[] = {shape, strides, *dtype};
    array->object = PyObject_Vectorcall(torch.allocators[operand_on_gpu(array)], arguments, 3, NULL);
    TRY(find_data(array));
    if (view->data) return STATUS_OK;
  }
  Py_XSETREF(array->object,
             call_function("cgemm._torch.tensors", "empty_beside", "(OOOO)", model, shape, strides, *dtype));
  TRY(find_data(array));
  if (!view->data && !tensor_is_empty(view))
    return fail(STATUS_TYPE_ERROR,
                "PyTorch gave a tensor without memory for the result, as it does under a fake mode");
  return STATUS_OK;
}

Status torch_mark_written(PyObject *tensor) {
  OWNED PyObject *tensors = PyTuple_Pack(1, tensor);
  return discard(tensors ? PyObject_CallOneArg(torch.increment_version, tensors) : NULL);
}
