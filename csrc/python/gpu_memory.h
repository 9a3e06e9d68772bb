// GPU memory of cgemm's own, as a Python object that frees it.
//
// It is allocated and freed in the order of the default stream, which outlives every other. A call that uses
// it on another stream makes the default one follow.
#pragma once
#include "python/operand.h"

// Gives an operand `bytes` of new memory on its device, whose context must be current. `capturing` says that
// the memory is for a graph which is being captured.
Status gpu_memory_allocate(Operand *operand, int64_t bytes, bool capturing);

// Once another library has the address, any stream may be using it. Does nothing for other objects, or NULL.
void gpu_memory_mark_shared(PyObject *memory);
