// A linear layer of PyTorch's, `x @ w + bias` with gradients, which has its own way through autograd.
#pragma once
#include "python/call.h"

// An Entry's `offer`, which hands such a call to cgemm._torch.layers.
Status layer_offer(PyObject **result, const Call *call);
