// The module's functions, which module.c registers and _cgemm-stubs describes.
#pragma once
#include "python/support.h"

#include "cuda/hardware.h"

// gemm.c and explain.c: those that take gemm's arguments, and the shape rule.
typedef PyObject *LikeGemm(PyObject *module, PyObject *const *values, Py_ssize_t count, PyObject *keywords);
LikeGemm gemm_function, gemm_here_function, finish_function, explain_function, types_function, plan_function;
PyObject *axes_function(PyObject *module, PyObject *arguments);

// runtime.c: the GPU's memory, devices and compiler.
Status locate_through_python(char *path, size_t capacity, const char *what);  // A Locator.
Status hardware_read(Hardware *hardware, PyObject *description);  // From a dict such as _hardware gives.
PyObject *release_memory_function(PyObject *module, PyObject *unused);
PyObject *hardware_function(PyObject *module, PyObject *arguments);
PyObject *report_function(PyObject *module, PyObject *unused);
PyObject *load_function(PyObject *module, PyObject *arguments);
PyObject *stream_handle_function(PyObject *module, PyObject *object);
PyObject *threads_function(PyObject *module, PyObject *arguments);
PyObject *compilations_function(PyObject *module, PyObject *unused);
PyObject *only_stand_ins_function(PyObject *module, PyObject *only);

// accelerate.c, accelerate_torch.c and named_tensors.c.
typedef PyObject *Function(PyObject *module, PyObject *arguments);
Function configure_function, hook_blas_function, hook_matmul_function, torch_kernel_function,
    gate_kernel_function, ledger_function, clear_ledger_function;

// layer.c.
LikeGemm input_gradient_function, weights_gradient_function;

// quantized.c.
Function check_quantized_function, dequantize_function, quantize_function;

// xla.c.
LikeGemm xla_description_function;
Function xla_handler_function;
