// New arrays, from the allocator of the caller's own library.
#pragma once
#include "python/operand.h"

// Makes an array with the device, shape, type and compact strides of `array`, in the library of `model`, or
// with no model in NumPy's. It sets the operand's object, data and stream. On a GPU, that context must be
// current, and `graph` is the one being captured that the array is for, or NULL.
Status allocate_like(Operand *array, int64_t bytes, const Operand *model, CUgraph graph);

// The same in memory of cgemm's own, which becomes the operand's `memory`.
Status gpu_memory_allocate(Operand *operand, int64_t bytes, CUgraph graph);

// Once another library has the address, any stream may be using it. Does nothing for other objects, or NULL.
void gpu_memory_mark_shared(PyObject *memory);

// What lends temporary GPU memory from the pool of `model`'s library, if that has one.
Lender lender_of(const Operand *model);
