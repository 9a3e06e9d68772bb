#include "python/dlpack.h"

#include "core/promotion.h"
#include "cuda/device.h"
#include "python/keep_alive.h"

enum { FLAG_READ_ONLY = 1, FLAG_COPIED = 2 };
enum { MAJOR = 1, MINOR = 1 };  // Version 1.1 added the float8 types.
#define NO_ORDER ((CUstream)(intptr_t)-1)

typedef struct {
  DlpackTensor tensor;
  void *context;
  void (*deleter)(void *self);
} Unversioned;

typedef struct {
  uint32_t major, minor;
  void *context;
  void (*deleter)(void *self);
  uint64_t flags;
  DlpackTensor tensor;
} Versioned;

static const char UNVERSIONED_NAME[] = "dltensor", VERSIONED_NAME[] = "dltensor_versioned";

static uint8_t code_of(ElementType type) {
  switch (type) {
    case TYPE_BOOL: return 6;
    case TYPE_FLOAT8_E4M3: return 10;
    case TYPE_FLOAT8_E5M2: return 12;
    case TYPE_BFLOAT16: return 4;
    default: return TYPE_IS_INTEGER(type) ? TYPE_IS_UNSIGNED(type) : TYPE_IS_COMPLEX(type) ? 5 : 2;
  }
}

// The destructor of every capsule that still holds its tensor, ours or another library's.
static void delete_tensor(PyObject *capsule) {
  PyObject *class = NULL, *error = NULL, *traceback = NULL;
  PyErr_Fetch(&class, &error, &traceback);  // A deleter may run Python.
  if (PyCapsule_IsValid(capsule, VERSIONED_NAME)) {
    Versioned *managed = PyCapsule_GetPointer(capsule, VERSIONED_NAME);
    if (managed->deleter) managed->deleter(managed);
  } else if (PyCapsule_IsValid(capsule, UNVERSIONED_NAME)) {
    Unversioned *managed = PyCapsule_GetPointer(capsule, UNVERSIONED_NAME);
    if (managed->deleter) managed->deleter(managed);
  }
  PyErr_Restore(class, error, traceback);
}

static Status set_device(Operand *operand, int64_t type, int64_t ordinal) {
  if (type == DLPACK_CPU || type == DLPACK_PINNED)
    operand->device = ON_HOST;
  else if ((type == DLPACK_CUDA || type == DLPACK_MANAGED) && ordinal >= 0 && ordinal <= INT_MAX)
    operand->device = (int)ordinal;
  else
    return fail(STATUS_VALUE_ERROR,
                "%s is on DLPack device (%lld, %lld), which is neither the host nor a CUDA GPU",
                operand->name, (long long)type, (long long)ordinal);
  return STATUS_OK;
}

Status dlpack_describe(Operand *operand, const DlpackTensor *tensor) {
  TensorView *view = &operand->view;
  TRY(set_device(operand, tensor->device_type, tensor->device_id));
  view->type = TYPE_COUNT - 1;
  while (view->type != TYPE_NONE &&
         (code_of(view->type) != tensor->code || 8 * TYPE_BYTES(view->type) != tensor->bits))
    view->type--;
  if (view->type == TYPE_NONE || tensor->lanes != 1)
    return fail(STATUS_TYPE_ERROR, "%s has a type that is not supported: DLPack code %d, bits %d, lanes %d",
                operand->name, tensor->code, tensor->bits, tensor->lanes);
  if (tensor->rank < 0 || tensor->rank > TENSOR_MOST_AXES)
    return fail(STATUS_VALUE_ERROR, "%s has %d axes, and the limit is %d", operand->name, tensor->rank,
                TENSOR_MOST_AXES);
  if (tensor->rank > 0 && !tensor->sizes) return fail(STATUS_VALUE_ERROR, "%s has no shape", operand->name);

  uintptr_t address = 0;
  bool overflow = __builtin_add_overflow((uintptr_t)tensor->data, tensor->byte_offset, &address);
  view->data = tensor->data ? (char *)address : NULL;
  view->flags = 0;
  view->rank = tensor->rank;
  for (int axis = 0; axis < view->rank; axis++) {
    view->sizes[axis] = tensor->sizes[axis];
    if (tensor->strides &&
        __builtin_mul_overflow(tensor->strides[axis], TYPE_BYTES(view->type), &view->strides[axis])) {
      overflow |= view->sizes[axis] > 1;  // Other axes' strides mean nothing.
      view->strides[axis] = 0;
    }
  }
  int64_t bytes = 0;
  if (overflow || (!tensor->strides && !tensor_make_compact(view, &bytes)))
    return fail(STATUS_VALUE_ERROR, "%s has sizes, strides or an offset that overflow 64-bit addresses",
                operand->name);
  return STATUS_OK;
}

// Takes the tensor out of a capsule of either name, into the operand's view and memory.
static Status read_capsule(Operand *operand, PyObject *capsule) {
  const bool versioned = PyCapsule_IsValid(capsule, VERSIONED_NAME);
  const char *name = versioned ? VERSIONED_NAME : UNVERSIONED_NAME;
  if (!PyCapsule_IsValid(capsule, name))
    return fail(STATUS_VALUE_ERROR, "%s's __dlpack__ gave a %s that is not an unused DLPack capsule",
                operand->name, class_name(capsule));
  void *managed = PyCapsule_GetPointer(capsule, name);
  TRY_PYTHON(operand->memory = PyCapsule_New(managed, name, delete_tensor));
  TRY_PYTHON(PyCapsule_SetName(capsule, versioned ? "used_dltensor_versioned" : "used_dltensor") == 0);
  if (!versioned) return dlpack_describe(operand, &((Unversioned *)managed)->tensor);
  const Versioned *header = managed;
  if (header->major != MAJOR)
    return fail(STATUS_VALUE_ERROR, "%s speaks DLPack %u, and cgemm %d", operand->name, header->major, MAJOR);
  operand->read_only = header->flags & (FLAG_READ_ONLY | FLAG_COPIED);
  return dlpack_describe(operand, &header->tensor);
}

static PyObject *ask_for_capsule(PyObject *object, CUstream stream) {
  OWNED PyObject *method = PyObject_GetAttrString(object, "__dlpack__");
  OWNED PyObject *keywords =
      method ? Py_BuildValue("{s:N,s:(ii)}", "stream",
                             stream ? PyLong_FromSsize_t((intptr_t)stream) : Py_NewRef(Py_None),
                             "max_version", MAJOR, MINOR)
             : NULL;
  if (!keywords) return NULL;
  PyObject *capsule = PyObject_VectorcallDict(method, NULL, 0, keywords);
  if (capsule || !PyErr_ExceptionMatches(PyExc_TypeError)) return capsule;
  PyErr_Clear();  // Producers older than version 1 know no max_version.
  return PyDict_DelItemString(keywords, "max_version") < 0
             ? NULL
             : PyObject_VectorcallDict(method, NULL, 0, keywords);
}

// A producer need not take a stream, and TensorFlow takes none. It then hands over to the default stream.
static Status take_tensor(Operand *operand, CUstream stream) {
  OWNED PyObject *capsule = ask_for_capsule(operand->object, stream);
  if (!capsule && stream && PyErr_ExceptionMatches(PyExc_Exception)) {
    PyErr_Clear();
    capsule = ask_for_capsule(operand->object, NULL);
    operand->stream = CU_STREAM_LEGACY;
  }
  if (!capsule) return fail_from_exception(STATUS_TYPE_ERROR, operand->name, "cannot be read through DLPack");
  return read_capsule(operand, capsule);
}

// DLPack numbers managed memory 0 whichever GPU it belongs to, so only its address tells.
static Status locate_managed(Operand *operand) {
  int count = 0;
  TRY(device_count(&count));
  if (count == 1) return STATUS_OK;
  OWNED_OPERAND probe;
  operand_start(&probe, Py_NewRef(operand->object), operand->name);
  TRY(take_tensor(&probe, NO_ORDER));
  TRY(operand_locate(&probe));
  if (operand_on_gpu(&probe)) operand->device = probe.device;
  return STATUS_OK;
}

Status dlpack_find_device(bool *found, Operand *operand) {
  OWNED PyObject *method = NULL;
  TRY(optional_attribute(&method, operand->object, names.__dlpack_device__));
  *found = method != NULL;
  if (!method) return STATUS_OK;
  OWNED PyObject *pair = PyObject_CallNoArgs(method);
  int64_t device[2] = {0, 0};
  int count = 0;
  if (!pair || read_integers(device, &count, COUNT_OF(device), pair) != STATUS_OK)
    return fail_from_exception(STATUS_VALUE_ERROR, operand->name, "does not tell its device through DLPack");
  TRY(set_device(operand, device[0], count == 2 ? device[1] : -1));
  return device[0] == DLPACK_MANAGED && operand->device == 0 ? locate_managed(operand) : STATUS_OK;
}

Status dlpack_read(Operand *operand, CUstream stream) {
  const int announced = operand->device;
  TRY(take_tensor(operand, stream));
  if (operand_on_gpu(operand) == (announced != ON_HOST)) TRY(operand_locate(operand));
  if (operand->device != announced)
    return fail(STATUS_VALUE_ERROR, "%s is not on the device that its __dlpack_device__ names",
                operand->name);
  operand->read_only |= operand->library == LIBRARY_JAX;  // Immutable, but it sends no flags.
  operand->may_be_donated = operand->library == LIBRARY_JAX;
  return STATUS_OK;
}

const char *dlpack_obstacle(const Operand *operand, bool versioned) {
  const TensorView *view = &operand->view;
  if (view->flags) return "its elements are conjugated, negated or byte-swapped on load";
  if (operand->read_only && !versioned) return "it is read-only, which the consumer's DLPack cannot say";
  for (int axis = 0; axis < view->rank; axis++) {
    if (view->sizes[axis] <= 1) continue;
    if (view->strides[axis] % TYPE_BYTES(view->type) != 0)
      return "a stride is not a whole number of elements";
    if (view->strides[axis] < 0) return "a stride is negative, which crashes PyTorch";
  }
  return NULL;
}

// One allocation holds either header, at its start, and the sizes and strides.
typedef struct {
  union {
    Unversioned unversioned;
    Versioned versioned;
  };
  Held *owner;
  int64_t axes[];
} Export;

static void delete_export(void *header) {
  Export *export = header;
  keep_alive_end(export->owner);
  free(export);
}

PyObject *dlpack_write(const Operand *operand, bool versioned, bool copied) {
  const TensorView *view = &operand->view;
  Export *export = malloc(sizeof(Export) + 2 * (size_t)view->rank * sizeof(int64_t));
  if (!export) return PyErr_NoMemory();
  const Status status = keep_alive_begin(&export->owner, operand->object);
  if (status != STATUS_OK) {
    free(export);
    return raise_status(status);
  }
  const DlpackTensor tensor = {.data = tensor_is_empty(view) ? NULL : view->data,
                               .device_type = operand_on_gpu(operand) ? DLPACK_CUDA : DLPACK_CPU,
                               .device_id = MAXIMUM(operand->device, 0),
                               .rank = view->rank,
                               .code = code_of(view->type),
                               .bits = 8 * TYPE_BYTES(view->type),
                               .lanes = 1,
                               .sizes = export->axes,
                               .strides = export->axes + view->rank};
  for (int axis = 0; axis < view->rank; axis++) {
    tensor.sizes[axis] = view->sizes[axis];
    tensor.strides[axis] = MAXIMUM(view->strides[axis], 0) / TYPE_BYTES(view->type);
  }
  const uint64_t flags = (operand->read_only ? FLAG_READ_ONLY : 0) | (copied ? FLAG_COPIED : 0);
  if (versioned)
    export->versioned = (Versioned){MAJOR, MINOR, export, delete_export, flags, tensor};
  else
    export->unversioned = (Unversioned){tensor, export, delete_export};
  PyObject *capsule = PyCapsule_New(export, versioned ? VERSIONED_NAME : UNVERSIONED_NAME, delete_tensor);
  if (!capsule) delete_export(export);
  return capsule;
}
