// Running a call, on whichever side its operands are.
#pragma once
#include "python/call.h"

// gemm and _finish.
PyObject *gemm_function(PyObject *module, PyObject *const *values, Py_ssize_t count, PyObject *keywords);
PyObject *finish_function(PyObject *module, PyObject *const *values, Py_ssize_t count, PyObject *keywords);
