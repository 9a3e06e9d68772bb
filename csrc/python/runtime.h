// The GPU runtime's own functions for Python: its memory, devices and compiler.
#pragma once
#include "python/support.h"

#include "cuda/hardware.h"

// Lets the compiler ask cgemm._locate for paths.
void runtime_start(void);

// From a dict such as _hardware gives.
Status hardware_read(Hardware *hardware, PyObject *description);

PyObject *release_memory_function(PyObject *module, PyObject *unused);
PyObject *hardware_function(PyObject *module, PyObject *arguments);
PyObject *report_function(PyObject *module, PyObject *unused);
PyObject *compile_function(PyObject *module, PyObject *arguments);
PyObject *load_function(PyObject *module, PyObject *arguments);
PyObject *stream_handle_function(PyObject *module, PyObject *object);
PyObject *compilations_function(PyObject *module, PyObject *unused);
