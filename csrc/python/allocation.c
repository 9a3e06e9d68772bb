#include "python/allocation.h"

#include "python/dlpack.h"
#include "python/dtypes.h"
#include "python/reading.h"
#include "python/torch.h"

static Status allocate_numpy(Operand *array) {
  TensorView *view = &array->view;
  PyArray_Descr *dtype = dtype_of_view(view, array->is_long_long);
  TRY_PYTHON(dtype);
  array->object =
      PyArray_NewFromDescr(&PyArray_Type, dtype, view->rank, view->sizes, view->strides, NULL, 0, NULL);
  TRY_PYTHON(array->object);
  view->data = PyArray_BYTES((PyArrayObject *)array->object);
  return STATUS_OK;
}

static Status refuse_type(const char *library, ElementType type) {
  return fail(STATUS_TYPE_ERROR, "the result is %s, which %s cannot hold: pass out_dtype or out",
              type_name(type), library);
}

static Status allocate_cupy(Operand *array) {
  static PyObject *constructor;
  if (!constructor) {
    OWNED PyObject *cupy = PyImport_ImportModule("cupy");
    TRY_PYTHON(constructor = cupy ? PyObject_GetAttrString(cupy, "ndarray") : NULL);
  }
  const TensorView *view = &array->view;
  array->object = PyObject_CallFunction(constructor, "NN", tuple_of_integers(view->sizes, view->rank),
                                        dtype_of(view->type));
  if (!array->object && type_is_from_ml_dtypes(view->type) && PyErr_ExceptionMatches(PyExc_ValueError)) {
    PyErr_Clear();
    return refuse_type("CuPy", view->type);
  }
  OWNED PyObject *data = array->object ? PyObject_GetAttr(array->object, names.data) : NULL;
  OWNED PyObject *address = data ? PyObject_GetAttr(data, names.ptr) : NULL;
  if (address) array->view.data = PyLong_AsVoidPtr(address);
  return PyErr_Occurred() ? STATUS_RAISED : STATUS_OK;
}

static Status allocate_numba(Operand *array, const Operand *model) {
  const TensorView *view = &array->view;
  if (type_is_from_ml_dtypes(view->type)) return refuse_type("Numba", view->type);
  OWNED PyObject *numba = PyImport_ImportModule("numba");
  OWNED PyObject *cuda = numba ? PyObject_GetAttrString(numba, "cuda") : NULL;
  OWNED PyObject *make = cuda ? PyObject_GetAttrString(cuda, "device_array") : NULL;
  OWNED PyObject *stream = make ? PyObject_GetAttr(model->object, names.stream) : NULL;
  TRY_PYTHON(stream);
  OWNED PyObject *keywords =
      Py_BuildValue("{s:N,s:N,s:O}", "shape", tuple_of_integers(view->sizes, view->rank), "dtype",
                    dtype_of(view->type), "stream", stream);
  TRY_PYTHON(array->object = keywords ? PyObject_VectorcallDict(make, NULL, 0, keywords) : NULL);
  OWNED_OPERAND made;
  TRY(operand_read(&made, array->object, array->name));
  array->view.data = made.view.data;
  return STATUS_OK;
}

// JAX's arrays are immutable. So this writes into plain bytes of its pool, and hands those back by DLPack.
static Status allocate_jax(Operand *array, int64_t bytes, const Operand *model) {
  Operand block;
  operand_start(&block,
                call_function("cgemm._jax.results", "jax_bytes", "(OLN)", model->object, (long long)bytes,
                              dtype_of(array->view.type)),
                array->name);
  TRY_PYTHON(block.object);
  block.device = array->device;
  array->stream = operand_on_gpu(array) ? CU_STREAM_LEGACY : NULL;
  const Status status = dlpack_read(&block, array->stream);
  array->object = block.object, array->memory = block.memory, array->view.data = block.view.data;
  array->freed_at_will = operand_on_gpu(array);
  return status;
}

// PyTorch, JAX and Numba each report a full device by an exception of their own.
static Status as_memory_error(const char *name) {
  PyObject *class = NULL, *error = NULL, *traceback = NULL;
  PyErr_Fetch(&class, &error, &traceback);
  PyErr_NormalizeException(&class, &error, &traceback);
  OWNED PyObject *string = PyObject_Str(error);
  const char *text = string ? PyUnicode_AsUTF8(string) : NULL;
  PyErr_Restore(class, error, traceback);
  if (PyErr_ExceptionMatches(PyExc_MemoryError) ||
      (text && (strcasestr(text, "out of memory") || strstr(text, "OUT_OF_MEMORY") ||
                strstr(text, "allocate memory"))))
    return fail_from_exception(STATUS_MEMORY_ERROR, name, "cannot be allocated");
  return STATUS_RAISED;
}

static Status allocate(Operand *array, int64_t bytes, const Operand *model, CUgraph graph) {
  array->library = model ? model->library : LIBRARY_NUMPY;
  array->stream = model ? model->stream : NULL;
  switch (array->library) {
    case LIBRARY_NUMPY: return allocate_numpy(array);
    case LIBRARY_TORCH: return torch_allocate(array, model->object);
    case LIBRARY_CUPY: return allocate_cupy(array);
    case LIBRARY_NUMBA: return allocate_numba(array, model);
    case LIBRARY_JAX: return allocate_jax(array, bytes, model);
    default: array->library = LIBRARY_CGEMM; return gpu_memory_allocate(array, bytes, graph);
  }
}

Status allocate_like(Operand *array, int64_t bytes, const Operand *model, CUgraph graph) {
  const Status status = allocate(array, bytes, model, graph);
  return status == STATUS_RAISED ? as_memory_error(array->name) : status;
}

static Status lend(const void *model, Loan *loan) {
  Operand block;
  operand_start(&block, NULL, "temporary GPU memory");
  block.device = ((const Operand *)model)->device;
  block.view.type = TYPE_UINT8, block.view.rank = 1, block.view.sizes[0] = loan->bytes,
  block.view.strides[0] = 1;
  const Status status = WITH_GIL(allocate_like(&block, loan->bytes, model, NULL));
  loan->owner = block.object, loan->address = block.view.data;
  return status;
}

static void take_back(void *owner) {
  (void)WITH_GIL((Py_DECREF((PyObject *)owner), STATUS_OK));
}

Lender lender_of(const Operand *model) {
  const bool has_pool = model->library == LIBRARY_TORCH || model->library == LIBRARY_CUPY;
  return (Lender){has_pool ? lend : NULL, take_back, model, model->stream, model->library == LIBRARY_TORCH};
}
