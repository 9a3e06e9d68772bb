// PyTorch's tensors, through its C exchange table.
#pragma once
#include "python/operand.h"

// A tensor with no memory of its own becomes a LIBRARY_TORCH_OPERATOR.
Status torch_read(Operand *operand);

// Whether torch.jit.trace, a dispatch mode or autocast is on. Only after torch_read.
Status torch_intervenes(bool *intervenes);

// A new tensor like `model`, with the shape, type and device of `array`, whose object and data it sets.
Status torch_allocate(Operand *array, PyObject *model);

// Tells autograd that the tensor has changed, so that it will not use a value saved from it.
Status torch_mark_written(PyObject *tensor);
