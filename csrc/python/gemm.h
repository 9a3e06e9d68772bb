// Running a call, on whichever side its operands are.
#pragma once
#include "python/call.h"

// gemm and _finish.
PyObject *gemm_function(PyObject *module, PyObject *const *values, Py_ssize_t count, PyObject *keywords);
PyObject *finish_function(PyObject *module, PyObject *const *values, Py_ssize_t count, PyObject *keywords);

// Chooses where a problem of host operands runs, and raises the warning that may come with that. It is called
// with or without the GIL.
Status gemm_place(Placement *placement, const Problem *problem, const HostOptions *options);

// For a call on a GPU: moves the host operands there, and finds room for a result that `out` cannot take.
// With no queue nothing is done, but the product is laid out as it would be. It adds to `bytes`.
Status gemm_stage(int64_t *bytes, Call *call, Queue *queue);
