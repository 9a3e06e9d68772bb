// The kernel that stands in for PyTorch's mm, addmm, bmm and baddbmm. In C, since small models pay for every
// microsecond of it, and since torch.compile would try to compile a Python function.
#include "python/call.h"
#include "python/functions.h"

#include "accelerate/cublas.h"
#include "accelerate/host.h"

// A kernel's `self` is the tuple of these.
enum { KERNEL_ROUTINE, KERNEL_IS_IN_PLACE, KERNEL_ORIGINAL, KERNEL_GET_PRECISION };

typedef struct {
  Entry entry;
  Routine routine;
  PyObject *get_precision;
} Operator;

// Nothing has checked the arguments yet. gemm would broadcast, promote or move what PyTorch refuses.
static bool is_plain(const Call *call, int rank) {
  const Operand *a = call->roles[ROLE_A], *b = call->roles[ROLE_B];
  for (const Operand *operand = call->operands; operand < call->operands + call->operand_count; operand++)
    if (operand->view.type != a->view.type || operand->device != a->device) return false;
  const ProductTypes *types = &call->job.product.types;
  return a->view.type >= TYPE_FLOAT16 && types->epilogue == types->sum && a->view.rank == rank &&
         b->view.rank == rank && (rank == 2 || a->view.sizes[0] == b->view.sizes[0]);
}

static Status read_precision(Product *product, PyObject *get_precision) {
  if (TYPE_REAL_PART(product->a->type) != TYPE_FLOAT32) return STATUS_OK;
  OWNED PyObject *name = PyObject_CallNoArgs(get_precision);
  TRY_PYTHON(name);
  if (PyUnicode_CompareWithASCIIString(name, "tf32") == 0) product->precision = PRECISION_TF32;
  return STATUS_OK;
}

static Status judge(Verdict *verdict, Offer *offer, Call *call, PyObject *get_precision) {
  Job *job = &call->job;
  const int rank = offer->routine >= ROUTINE_BMM ? 3 : 2;
  if (!is_plain(call, rank) || call_check(call) != STATUS_OK) return STATUS_OK;
  const int64_t *sizes = job->result.sizes;
  offer->batch = rank == 3 ? sizes[0] : 1, offer->m = sizes[rank - 2], offer->n = sizes[rank - 1];
  offer->k = product_depth(&job->product);
  if (offer_multiply_adds(offer) == 0) return STATUS_OK;
  TRY(read_precision(&job->product, get_precision));
  job->warn = NULL;              // A warning that is an error would come after the product.
  if (job->device == ON_HOST) {  // Only tests hook the CPU's kernels.
    job->options.where = RUN_ON_CPU, *verdict = TAKEN_ON_CPU;
  } else {
    const Device *device = NULL;
    TRY(device_describe(&device, job->device));
    *verdict = settings.is_forced ? TAKEN_ON_GPU : cublas_judge(offer, &job->product, &device->hardware);
  }
  return STATUS_OK;
}

// No result leaves the call to PyTorch. Whatever can fail does so before a kernel writes to `out`.
static Status answer_offer(PyObject **result, Call *call) {
  const Operator *called = (const Operator *)call->entry;
  Offer offer = {.routine = called->routine, .type = call->roles[ROLE_A]->view.type};
  Verdict verdict = DECLINED_ARGUMENTS;
  Status status = judge(&verdict, &offer, call, called->get_precision);
  if (status == STATUS_OK && verdict <= TAKEN_ON_GPU) status = call_multiply(result, call);
  if (status == STATUS_RAISED) status = fail_from_exception(STATUS_CUDA_ERROR, NULL, NULL);
  ledger_add(&offer, status == STATUS_OK ? verdict : DECLINED_FAILED);
  return status;
}

static PyObject *keyword_or(PyObject *otherwise, const char *name, PyObject *const *values,
                            PyObject *keywords) {
  for (Py_ssize_t i = 0; keywords && i < PyTuple_GET_SIZE(keywords); i++)
    if (PyUnicode_CompareWithASCIIString(PyTuple_GET_ITEM(keywords, i), name) == 0) return values[i];
  return otherwise;
}

static PyObject *out_keyword;

// The dispatcher passes ([c,] a, b, *, beta, alpha, out).
static PyObject *kernel(PyObject *self, PyObject *const *values, Py_ssize_t count, PyObject *keywords) {
  if (count != 2 && count != 3) return PyErr_Format(PyExc_TypeError, "a product has two or three operands");
  const Operator called = {{.name = "accelerate", .answer = answer_offer},
                           (Routine)PyLong_AsLong(PyTuple_GET_ITEM(self, KERNEL_ROUTINE)),
                           PyTuple_GET_ITEM(self, KERNEL_GET_PRECISION)};
  PyObject *const *named = values + count;
  PyObject *c = count == 3 ? values[0] : Py_None;
  PyObject *out = PyTuple_GET_ITEM(self, KERNEL_IS_IN_PLACE) == Py_True ? c : Py_None;
  PyObject *const arguments[] = {values[count - 2],
                                 values[count - 1],
                                 keyword_or(Py_None, "alpha", named, keywords),
                                 keyword_or(Py_None, "beta", named, keywords),
                                 c,
                                 keyword_or(out, "out", named, keywords)};
  PyObject *result = call_enter(&called.entry, arguments, COUNT_OF(arguments) - 1, out_keyword);
  if (result || (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception))) return result;
  PyErr_Clear();
  return PyObject_Vectorcall(PyTuple_GET_ITEM(self, KERNEL_ORIGINAL), values, (size_t)count, keywords);
}

PyObject *torch_kernel_function(PyObject *Py_UNUSED(module), PyObject *arguments) {
  static PyMethodDef definition = {"cgemm_kernel", AS_METHOD(kernel), METH_FASTCALL | METH_KEYWORDS, NULL};
  int routine = 0;
  PyObject *other = NULL;
  if (!PyArg_ParseTuple(arguments, "iOOO:_torch_kernel", &routine, &other, &other, &other)) return NULL;
  if (routine < ROUTINE_MM || routine > ROUTINE_BADDBMM)
    return PyErr_Format(PyExc_ValueError, "no such operator");
  if (!out_keyword) out_keyword = Py_BuildValue("(N)", PyUnicode_InternFromString("out"));
  return out_keyword ? PyCFunction_New(&definition, arguments) : NULL;
}
