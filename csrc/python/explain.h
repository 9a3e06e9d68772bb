// What a call would do, without running it: explain, and the private functions that tests and tuning use.
#pragma once
#include "python/support.h"

PyObject *explain_function(PyObject *module, PyObject *const *values, Py_ssize_t count, PyObject *keywords);
PyObject *types_function(PyObject *module, PyObject *const *values, Py_ssize_t count, PyObject *keywords);
PyObject *plan_function(PyObject *module, PyObject *const *values, Py_ssize_t count, PyObject *keywords);
