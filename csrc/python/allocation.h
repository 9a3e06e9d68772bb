// New arrays, from the allocator of the caller's own library.
#pragma once
#include "python/operand.h"

// Makes an array with the device, shape, type and compact strides of `array`, in the library of `model`, or
// with no model in NumPy's. It sets the operand's object, data and stream. On a GPU, that context must be
// current, and `capturing` says whether the array is for a graph that is being captured.
Status allocate_like(Operand *array, int64_t bytes, const Operand *model, bool capturing);

// What the caller is given for such an array, once the work that fills it is queued. For JAX it is a
// TensorView, which cgemm._jax places.
PyObject *allocation_hand_over(const Operand *array);

// What lends temporary GPU memory from the pool of `model`'s library, if that has one.
Lender lender_of(const Operand *model);
