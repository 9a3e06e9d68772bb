"""The arguments of `torch.ops.cgemm.gemm`, to and from those of `gemm`."""

from typing import Any

import torch
from torch import Tensor

# A coefficient that is a tensor has an argument of its own, since a schema has no unions. `device` and
# `kernel` are renamed, since PyTorch's compilers give those names meanings of their own.
torch.library.define(
    "cgemm::gemm",
    "(Tensor a, Tensor b, Scalar? alpha=None, Scalar? beta=None, Tensor? c=None, "
    "Tensor? alpha_tensor=None, Tensor? beta_tensor=None, *, ScalarType? out_dtype=None, "
    "bool conj_a=False, bool conj_b=False, str? epilogue=None, str? precision=None, "
    "str? run_on=None, str? run_with=None, int? memory_limit=None) -> Tensor",
    tags=[torch.Tag.pt2_compliant_tag],
)


def multiply(
    a: Tensor, b: Tensor, alpha: Any = None, beta: Any = None, c: Any = None, **options: Any
) -> Tensor:
    """Calls the operator, with coefficients that are numbers or tensors."""
    numbers = [None if isinstance(x, Tensor) else x for x in (alpha, beta)]
    tensors = [x if isinstance(x, Tensor) else None for x in (alpha, beta)]
    return torch.ops.cgemm.gemm.default(a, b, *numbers, c, *tensors, **options)


def gemm_operands(
    a: Any, b: Any, alpha: Any = None, beta: Any = None, c: Any = None, *tensors: Any
) -> tuple[Any, Any, Any, Any, Any]:
    """The operator's positional arguments as `gemm` takes them."""
    alpha_tensor, beta_tensor = (*tensors, None, None)[:2]
    alpha = alpha if alpha_tensor is None else alpha_tensor
    return a, b, alpha, beta if beta_tensor is None else beta_tensor, c
