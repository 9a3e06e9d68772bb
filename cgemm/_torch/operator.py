"""Implements `torch.ops.cgemm.gemm`: its values, and its results' shapes and types."""

from typing import Any

import _cgemm
import numpy as np
import torch
from torch import Tensor

from .._call.shapes import product_shape
from . import gradients
from .schema import gemm_operands


def _run(*arguments: Any, run_on: str | None = None, run_with: str | None = None, **options: Any) -> Tensor:
    operands = (x.detach() if isinstance(x, Tensor) else x for x in gemm_operands(*arguments))
    return _cgemm.gemm(*operands, device=run_on, kernel=run_with, **options)


def _broadcast(size: Any, other: Any) -> Any:
    """PyTorch's own, which knows what may be asked of a symbolic size."""
    return torch.broadcast_shapes((size,), (other,))[0]


def _specimen(x: Any) -> Any:
    """Something real that counts as `x` does towards the result's type."""
    if isinstance(x, Tensor):
        import ml_dtypes  # noqa: F401  Names the narrow floats. After PyTorch, it can take a second to load.

        return np.zeros((), str(x.dtype).removeprefix("torch."))
    return {torch.SymBool: True, torch.SymInt: 1, torch.SymFloat: 1.0}.get(type(x), x)


def result_type(*operands: Any, **options: Any) -> Any:
    return getattr(torch, _cgemm._types(*map(_specimen, operands), **options)[1].name)


def _describe(*arguments: Any, out_dtype: Any = None, epilogue: Any = None, **options: Any) -> Tensor:
    a, b, *_ = operands = gemm_operands(*arguments)
    dtype = result_type(*operands, out_dtype=out_dtype, epilogue=epilogue)
    # Beside a meta tensor nothing is computed, so the result must have no elements to read either.
    tensors = [x for x in operands if isinstance(x, Tensor)]
    first = max(tensors, key=lambda x: (x.is_meta, x.is_cuda))
    return first.new_empty(product_shape(tuple(a.shape), tuple(b.shape), _broadcast), dtype=dtype)


torch.library.impl("cgemm::gemm", "default", _run)
torch.library.register_fake("cgemm::gemm", _describe)
torch.library.register_autograd("cgemm::gemm", gradients.backward, setup_context=gradients.save)
