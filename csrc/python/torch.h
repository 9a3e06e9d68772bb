// PyTorch's tensors, through its C exchange table.
#pragma once
#include "python/operand.h"

// A tensor with no memory of its own becomes a LIBRARY_TORCH_OPERATOR.
Status torch_read(Operand *operand);

// Whether torch.jit.trace, a dispatch mode or autocast is on. Only after torch_read.
Status torch_intervenes(bool *intervenes);

// Whether it is a Tensor or a Parameter, and of no other subclass. Only after torch_read.
bool torch_is_plain(PyObject *tensor);

// A new tensor like `model`, with the layout, type and device of `array`, whose object and data it sets.
Status torch_allocate(Operand *array, PyObject *model);

// Tells autograd that the tensor has changed, so that it will not use a value saved from it.
Status torch_mark_written(PyObject *tensor);
