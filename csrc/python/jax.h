// JAX's way into the engine: the custom call of csrc/xla.
#pragma once
#include "python/arguments.h"

// Offers a call to cgemm/_jax before any operand is read, since reading one of JAX's arrays waits for it.
// The result stays NULL if the call is not taken.
Status jax_offer(PyObject **result, const Arguments *arguments);
