// Registers the names of the module `_cgemm`.
#define DEFINES_NUMPY_API
#include "python/support.h"

#include "core/coded_array.h"
#include "core/operations.h"
#include "cuda/embedded.h"
#include "python/functions.h"
#include "python/help.h"
#include "python/keep_alive.h"
#include "python/view.h"

enum { FAST = METH_FASTCALL | METH_KEYWORDS };

static PyMethodDef functions[] = {
    {"gemm", AS_METHOD(gemm_function), FAST, GEMM_HELP},
    {"explain", AS_METHOD(explain_function), FAST, EXPLAIN_HELP},
    {"to_device", AS_METHOD(to_device_function), METH_VARARGS | METH_KEYWORDS, TO_DEVICE_HELP},
    {"release_memory", release_memory_function, METH_NOARGS, RELEASE_MEMORY_HELP},
    // For the package's Python, its tests and its benchmark. _cgemm-stubs describes them.
    {"_types", AS_METHOD(types_function), FAST, NULL},
    {"_gemm_here", AS_METHOD(gemm_here_function), FAST, NULL},
    {"_input_gradient", AS_METHOD(input_gradient_function), FAST, NULL},
    {"_weights_gradient", AS_METHOD(weights_gradient_function), FAST, NULL},
    {"_axes", axes_function, METH_VARARGS, NULL},
    {"_finish", AS_METHOD(finish_function), FAST, NULL},
    {"_plan", AS_METHOD(plan_function), FAST, NULL},
    {"_check_quantized", check_quantized_function, METH_O, NULL},
    {"_dequantize", dequantize_function, METH_VARARGS, NULL},
    {"_quantize", quantize_function, METH_VARARGS, NULL},
    {"_hardware", hardware_function, METH_VARARGS, NULL},
    {"_report", report_function, METH_NOARGS, NULL},
    {"_load", load_function, METH_VARARGS, NULL},
    {"_threads", threads_function, METH_VARARGS, NULL},
    {"_compilations", compilations_function, METH_NOARGS, NULL},
    {"_only_stand_ins", only_stand_ins_function, METH_O, NULL},
    {"_stream_handle", stream_handle_function, METH_O, NULL},
    {"_configure", configure_function, METH_VARARGS, NULL},
    {"_hook_blas", hook_blas_function, METH_VARARGS, NULL},
    {"_hook_matmul", hook_matmul_function, METH_VARARGS, NULL},
    {"_torch_kernel", torch_kernel_function, METH_VARARGS, NULL},
    {"_gate_kernel", gate_kernel_function, METH_VARARGS, NULL},
    {"_ledger", ledger_function, METH_NOARGS, NULL},
    {"_clear_ledger", clear_ledger_function, METH_NOARGS, NULL},
    {"_xla_description", AS_METHOD(xla_description_function), FAST, NULL},
    {"_xla_handler", xla_handler_function, METH_VARARGS, NULL},
    {0}};

static Status add_names(PyObject *module, const char *attribute, const char *(*name_of)(int), int count) {
  OWNED PyObject *tuple = PyTuple_New(count);
  TRY_PYTHON(tuple);
  for (int i = 0; i < count; i++) {
    PyObject *name = PyUnicode_FromString(name_of(i));
    TRY_PYTHON(name);
    PyTuple_SET_ITEM(tuple, i, name);
  }
  TRY_PYTHON(PyModule_AddObjectRef(module, attribute, tuple) == 0);
  return STATUS_OK;
}

static Status fill(PyObject *module) {
  TRY_PYTHON(PyArray_ImportNumPyAPI() == 0);
  TRY(support_start());
  TRY(arguments_start());
  TRY(keep_alive_start());
  locator = locate_through_python;
  TRY_PYTHON(PyModule_AddType(module, &view_class) == 0);
  TRY_PYTHON(PyModule_AddObjectRef(module, "CudaError", cuda_error) == 0);
  TRY_PYTHON(PyModule_AddStringConstant(module, "source_hash", embedded_hash) == 0);
  TRY(add_names(module, "_format_names", format_name, FORMAT_COUNT));
  // What the tracer shares with core/program.h.
  TRY(add_names(module, "_type_names", type_name, TYPE_COUNT));
  TRY(add_names(module, "_operation_names", operation_name, OPERATION_COUNT));
#define COUNT_OPERANDS(name, operand_count, operand_types) [OPERATION_##name] = (operand_count),
  static const int64_t operand_counts[OPERATION_COUNT] = {FOR_EACH_OPERATION(COUNT_OPERANDS)};
  OWNED PyObject *counts = tuple_of_integers(operand_counts, OPERATION_COUNT);
  TRY_PYTHON(PyModule_AddObjectRef(module, "_operand_counts", counts) == 0);
  TRY_PYTHON(PyModule_AddIntConstant(module, "_most_arguments", PROGRAM_MOST_ARGUMENTS) == 0);
  TRY_PYTHON(PyModule_AddIntConstant(module, "_most_instructions", PROGRAM_MOST_INSTRUCTIONS) == 0);
  TRY_PYTHON(PyModule_AddIntConstant(module, "_most_constants", PROGRAM_MOST_CONSTANTS) == 0);
  return STATUS_OK;
}

// NOLINTNEXTLINE(misc-use-internal-linkage): Python finds it by name.
PyMODINIT_FUNC PyInit__cgemm(void) {
  static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_cgemm", .m_size = -1,
                                   .m_methods = functions};
  PyObject *module = PyModule_Create(&definition);
  return module ? result_or_raise(fill(module), module) : NULL;
}
