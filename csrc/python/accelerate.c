// What cgemm/_accelerate needs to hook NumPy and SciPy, and to report.
#include "python/functions.h"

#include <numpy/ufuncobject.h>

#include "accelerate/blas_hooks.h"
#include "accelerate/host.h"
#include "accelerate/matmul.h"
#include "python/arguments.h"

static bool is_pythons_thread(void) {
  return PyGILState_GetThisThreadState() != NULL;
}

// BLAS cannot raise. Ctrl-C then takes effect once the library returns, as it would have anyway.
static void postpone_exception(void) {
  const PyGILState_STATE gil = PyGILState_Ensure();
  if (PyErr_ExceptionMatches(PyExc_KeyboardInterrupt)) PyErr_SetInterrupt();
  PyErr_Clear();
  PyGILState_Release(gil);
}

PyObject *configure_function(PyObject *Py_UNUSED(module), PyObject *arguments) {
  PyObject *device = NULL;
  int is_forced = 0, where = RUN_ANYWHERE;
  if (!PyArg_ParseTuple(arguments, "Op:_configure", &device, &is_forced)) return NULL;
  if (device != Py_None) OR_RAISE(device_read(&where, device));
  settings.is_pythons_thread = is_pythons_thread, settings.postpone_exception = postpone_exception;
  settings.stack_has_room = stack_has_room;
  settings.where = where;
  settings.is_forced = is_forced;
  Py_RETURN_NONE;
}

PyObject *hook_blas_function(PyObject *Py_UNUSED(module), PyObject *arguments) {
  OWNED PyObject *path = NULL;
  int is_fortran = 0, is_on = 0, count = 0;
  if (!PyArg_ParseTuple(arguments, "O&pp:_hook_blas", PyUnicode_FSConverter, &path, &is_fortran, &is_on))
    return NULL;
  OR_RAISE(
      blas_hook(&count, PyBytes_AS_STRING(path), is_fortran ? INTERFACE_FORTRAN : INTERFACE_NUMPY, is_on));
  return PyLong_FromLong(count);
}

// clang-format off
#define MATMUL_TYPES(ROW)                                                                                    \
  ROW(BOOL, BOOL) ROW(BYTE, INT8) ROW(UBYTE, UINT8) ROW(SHORT, INT16) ROW(USHORT, UINT16) ROW(INT, INT32)    \
  ROW(UINT, UINT32) ROW(LONG, INT64) ROW(ULONG, UINT64) ROW(LONGLONG, INT64) ROW(ULONGLONG, UINT64)          \
  ROW(HALF, FLOAT16) ROW(FLOAT, FLOAT32) ROW(DOUBLE, FLOAT64) ROW(CFLOAT, COMPLEX64) ROW(CDOUBLE, COMPLEX128)
// clang-format on

static PyUFuncGenericFunction original_loops[NPY_NTYPES_LEGACY];

#define DEFINE_LOOP(numpy, type)                                                                        \
  static void loop_##numpy(char **arrays, const npy_intp *sizes, const npy_intp *strides, void *data) { \
    if (!matmul_offer(TYPE_##type, arrays, sizes, strides))                                             \
      original_loops[NPY_##numpy](arrays, sizes, strides, data);                                        \
  }
MATMUL_TYPES(DEFINE_LOOP)

static Status replace_loop(PyUFuncObject *matmul, int number, PyUFuncGenericFunction loop, bool is_on) {
  PyUFuncGenericFunction previous = NULL;
  if (!is_on) loop = original_loops[number];
  if (loop && PyUFunc_ReplaceLoopBySignature(matmul, loop, (int[]){number, number, number}, &previous) != 0)
    return fail(STATUS_VALUE_ERROR, "matmul lacks the loop for NumPy's type %d", number);
  if (!original_loops[number]) original_loops[number] = previous;
  return STATUS_OK;
}

PyObject *hook_matmul_function(PyObject *Py_UNUSED(module), PyObject *arguments) {
  PyUFuncObject *matmul = NULL;
  int is_on = 0;
  if (PyUFunc_ImportUFuncAPI() < 0 ||
      !PyArg_ParseTuple(arguments, "O!p:_hook_matmul", &PyUFunc_Type, &matmul, &is_on))
    return NULL;
#define REPLACE_LOOP(numpy, type) OR_RAISE(replace_loop(matmul, NPY_##numpy, loop_##numpy, is_on));
  MATMUL_TYPES(REPLACE_LOOP)
  Py_RETURN_NONE;
}

static void add_row(void *context, const Offer *offer, Verdict verdict, int64_t calls) {
  PyObject **rows = context;
  if (!*rows) return;
  OWNED PyObject *row =
      Py_BuildValue("isNiL", offer->routine, type_name(offer->type),
                    tuple_of_integers((int64_t[]){offer->batch, offer->m, offer->n, offer->k}, 4), verdict,
                    (long long)calls);
  if (!row || PyList_Append(*rows, row) != 0) Py_CLEAR(*rows);
}

PyObject *ledger_function(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
  PyObject *rows = PyList_New(0);
  ledger_visit(add_row, (void *)&rows);
  return rows ? Py_BuildValue("NN", rows, PyUnicode_DecodeFSDefault(ledger_failure())) : NULL;
}

PyObject *clear_ledger_function(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
  ledger_clear();
  Py_RETURN_NONE;
}
