"""A linear layer, `x @ w + bias` in one float type, with gradients.

Models make this call far more often than any other, and often wait for the host. It needs little of what the
general backward pass keeps and checks, which takes several times as long as queueing a product.
"""

import math
from typing import Any

import _cgemm
import torch
from torch import Tensor
from torch._C import _has_storage

from . import gradients, routes
from .tensors import PLAIN_CLASSES, has_names

_NARROWED = frozenset({torch.float16, torch.bfloat16, torch.float32})
_FLOATS = _NARROWED | {torch.float64}


def is_layer(x: Any, w: Any, bias: Any, is_narrowed: bool = False) -> bool:
    """Autocast gives operands that it narrows one type, whichever they have."""
    if type(x) not in PLAIN_CLASSES or (dtype := x.dtype) not in _FLOATS:
        return False
    device, needs_gradient, dtypes = x.device, False, _NARROWED if is_narrowed else (dtype,)
    for each in (x, w) if bias is None else (x, w, bias):
        if type(each) not in PLAIN_CLASSES or each.dtype not in dtypes or each.device != device:
            return False
        if has_names(each) or not _has_storage(each):
            return False
        needs_gradient = needs_gradient or each.requires_grad
    return (
        needs_gradient
        and x.ndim >= w.ndim == 2
        and (bias is None or (bias.ndim == 1 and bias.numel() > 1))
        and routes.is_only_recording()
    )


def _as_rows(x: Tensor) -> Tensor:
    return x if x.ndim == 2 else x.reshape(math.prod(x.shape[:-1]), x.shape[-1])


def _forward(ctx: Any, x: Tensor, w: Tensor, bias: Tensor | None) -> Tensor:
    for_x, for_w = ctx.needs_input_grad[:2]
    ctx.save_for_backward(x if for_w else None, w if for_x else None)
    ctx.by_columns = gradients.is_by_columns(x.stride()), gradients.is_by_columns(w.stride())
    result = _cgemm._gemm_here(x, w, None, None, bias)
    return routes.dispatch((x, w, None, None, bias), {}) if result is NotImplemented else result


def _product(left: Tensor, right: Tensor, by_columns: bool, dtype: torch.dtype) -> Tensor:
    if by_columns:
        return routes.multiply((right.mT, left.mT, None, None, None), {"out_dtype": dtype}).mT
    return routes.multiply((left, right, None, None, None), {"out_dtype": dtype})


def _backward(ctx: Any, gradient: Tensor, dtypes: tuple[Any, ...]) -> tuple[Tensor | None, ...]:
    gradient, x, w = gradients.unpack(ctx, gradient)
    for_x, for_w, for_bias = ctx.needs_input_grad[:3]
    rows = _as_rows(gradient) if for_w or for_bias else gradient
    return (
        _product(gradient, w.mT, ctx.by_columns[0], dtypes[0]) if for_x else None,
        _product(_as_rows(x).mT, rows, ctx.by_columns[1], dtypes[1]) if for_w else None,
        rows.sum(0, dtype=dtypes[2]) if for_bias else None,  # PyTorch adds 16-bit floats in float32.
    )


class CgemmLayer(torch.autograd.Function):  # type: ignore[misc]
    forward = staticmethod(_forward)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return _backward(ctx, gradient, (gradient.dtype, gradient.dtype, None))


class CgemmAutocastLayer(torch.autograd.Function):  # type: ignore[misc]
    """Narrows its operands itself, so that the products write wide gradients and nothing converts them.

    The narrow factors are results too, by which higher gradients reach the wide ones.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, w: Tensor, bias: Tensor | None, dtype: torch.dtype) -> Any:
        ctx.set_materialize_grads(False)
        ctx.dtypes = x.dtype, w.dtype, None if bias is None else bias.dtype
        narrow_x, narrow_w = x.to(dtype), w.to(dtype)
        result = _forward(ctx, narrow_x, narrow_w, None if bias is None else bias.to(dtype))
        return result, None if narrow_x is x else narrow_x, None if narrow_w is w else narrow_w

    @staticmethod
    def backward(ctx: Any, gradient: Tensor | None, *of_narrow: Tensor | None) -> tuple[Tensor | None, ...]:
        found = [None] * 3 if gradient is None else list(_backward(ctx, gradient, ctx.dtypes))
        for i, more in enumerate(of_narrow):
            if more is not None:
                found[i] = more if found[i] is None else found[i] + more
        return *found, None


apply = super(torch.autograd.Function, CgemmLayer).apply  # As in `routes`.
apply_autocast = super(torch.autograd.Function, CgemmAutocastLayer).apply
