// The CUDA array interface, and NumPy's for the host, which has the same keys.
#pragma once
#include "python/operand.h"

// `interface` is the operand's __cuda_array_interface__. Nothing in it is trusted.
Status array_interface_read(Operand *operand, PyObject *interface);

// Raises AttributeError for a view that the interface cannot describe, so that consumers try another way.
PyObject *array_interface_write(const Operand *operand);
