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

_FLOATS = frozenset({torch.float16, torch.bfloat16, torch.float32, torch.float64})


def is_layer(x: Any, w: Any, bias: Any) -> bool:
    if type(x) not in PLAIN_CLASSES or (dtype := x.dtype) not in _FLOATS:
        return False
    device, needs_gradient = x.device, False
    for each in (x, w) if bias is None else (x, w, bias):
        if type(each) not in PLAIN_CLASSES or each.dtype is not dtype or each.device != device:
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


class CgemmLayer(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, x: Tensor, w: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x if w.requires_grad else None, w if x.requires_grad else None)
        ctx.by_columns = gradients.is_by_columns(x.stride()), gradients.is_by_columns(w.stride())
        result = _cgemm._gemm_here(x, w, None, None, bias)
        return routes.dispatch((x, w, None, None, bias), {}) if result is NotImplemented else result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        options = {"out_dtype": gradient.dtype}
        gradient, x, w = gradients.unpack(ctx, gradient)
        for_x, for_w, for_bias = ctx.needs_input_grad
        rows = _as_rows(gradient) if for_w or for_bias else gradient

        def product(left: Tensor, right: Tensor, by_columns: bool) -> Tensor:
            if by_columns:
                return routes.multiply((right.mT, left.mT, None, None, None), options).mT
            return routes.multiply((left, right, None, None, None), options)

        return (
            product(gradient, w.mT, ctx.by_columns[0]) if for_x else None,
            product(_as_rows(x).mT, rows, ctx.by_columns[1]) if for_w else None,
            rows.sum(0) if for_bias else None,  # PyTorch adds 16-bit floats in float32.
        )


apply = super(torch.autograd.Function, CgemmLayer).apply  # As in `routes`.
