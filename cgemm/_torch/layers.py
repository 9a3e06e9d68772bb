"""A linear layer, `x @ w + bias` in one float type, with gradients. csrc/python/layer.c recognises it.

Models make this call far more often than any other, and often wait for the host. It needs little of what the
general backward pass keeps and checks, which takes several times as long as queueing a product.
"""

import math
from typing import Any

import torch
from _cgemm import _gemm_here, _input_gradient, _weights_gradient
from torch import Tensor
from torch._C import _is_any_autocast_enabled, _is_tracing, _len_torch_dispatch_stack, is_grad_enabled

from . import gradients, operator, routes  # noqa: F401  Importing it implements the operator.
from .tensors import autocast_type, without_names

ByColumns = tuple[bool, bool]  # Whether x and w are stored so.


def offer(x: Tensor, w: Tensor, bias: Tensor | None, by_columns: ByColumns, has_one_type: bool) -> Any:
    if routes.is_watched():
        return NotImplemented
    if _is_any_autocast_enabled() and (dtype := autocast_type(x)):
        return _apply_autocast(x, w, bias, by_columns, dtype)[0]
    return _apply(x, w, bias, by_columns) if has_one_type else NotImplemented


def _forward(ctx: Any, x: Tensor, w: Tensor, bias: Tensor | None, by_columns: ByColumns) -> Tensor:
    wanted = ctx.needs_input_grad
    ctx.save_for_backward(x if wanted[1] else None, w if wanted[0] else None)
    ctx.by_columns = by_columns
    return _gemm_here(x, w, None, None, bias)


def _as_rows(x: Tensor) -> Tensor:
    return x.reshape(math.prod(x.shape[:-1]), x.shape[-1])


def _product(left: Tensor, right: Tensor, by_columns: bool, dtype: torch.dtype) -> Tensor:
    if by_columns:
        return routes.multiply((right.mT, left.mT, None, None, None), {"out_dtype": dtype}).mT
    return routes.multiply((left, right, None, None, None), {"out_dtype": dtype})


def _through_views(ctx: Any, gradient: Tensor, saved: tuple[Any, Any], dtypes: tuple[Any, ...]) -> list[Any]:
    """For a backward pass that PyTorch must see, or that must copy a sparse gradient or scattered rows."""
    x_type, w_type = (dtype or gradient.dtype for dtype in dtypes[:2])
    gradient, x, w = gradients.make_ready([x if x is None else without_names(x) for x in saved], gradient)
    return [
        None if w is None else _product(gradient, w.mT, ctx.by_columns[0], x_type),
        None if x is None else _product(_as_rows(x).mT, _as_rows(gradient), ctx.by_columns[1], w_type),
        gradient,
    ]


def _backward(ctx: Any, gradient: Tensor, dtypes: tuple[Any, ...] = (None,) * 3) -> tuple[Any, ...]:
    """`dtypes` are those of the operands, where they may differ from the gradient's.

    For a GPU this runs on a thread that has just woken, where each further call costs microseconds.
    """
    x, w = saved = ctx.saved_tensors
    x_order, w_order = ctx.by_columns
    of_x: Any = NotImplemented
    if not (is_grad_enabled() or _len_torch_dispatch_stack() or _is_tracing() or gradient.is_sparse):
        # They decline a tensor that has a tangent, or that a transform has wrapped.
        of_w = x if x is None else _weights_gradient(w_order, x, gradient, out_dtype=dtypes[1])
        if of_w is not NotImplemented:
            of_x = w if w is None else _input_gradient(x_order, gradient, w, out_dtype=dtypes[0])
    if of_x is NotImplemented:
        of_x, of_w, gradient = _through_views(ctx, gradient, saved, dtypes)
    if not ctx.needs_input_grad[2]:
        return of_x, of_w, None, None
    rank = gradient.ndim
    rows = 0 if rank == 2 else tuple(range(rank - 1))
    return of_x, of_w, gradient.sum(rows, dtype=dtypes[2]), None  # PyTorch adds 16-bit floats in float32.


class CgemmLayer(torch.autograd.Function):  # type: ignore[misc]
    forward = staticmethod(_forward)
    backward = staticmethod(_backward)


class CgemmAutocastLayer(torch.autograd.Function):  # type: ignore[misc]
    """Narrows its operands itself, so that the products write wide gradients and nothing converts them.

    The narrow factors are results too, by which higher gradients reach the wide ones.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, w: Tensor, bias: Any, by_columns: ByColumns, dtype: torch.dtype) -> Any:
        ctx.set_materialize_grads(False)
        ctx.dtypes = x.dtype, w.dtype, None if bias is None else bias.dtype
        narrow_x, narrow_w = x.to(dtype), w.to(dtype)
        result = _forward(ctx, narrow_x, narrow_w, None if bias is None else bias.to(dtype), by_columns)
        return result, None if narrow_x is x else narrow_x, None if narrow_w is w else narrow_w

    @staticmethod
    def backward(ctx: Any, gradient: Tensor | None, *of_narrow: Tensor | None) -> tuple[Tensor | None, ...]:
        found = [None] * 4 if gradient is None else list(_backward(ctx, gradient, ctx.dtypes))
        for i, more in enumerate(of_narrow):
            if more is not None:
                found[i] = more if found[i] is None else found[i] + more
        return *found, None


CgemmLayer._backward_cls.apply = _backward  # Which would only look for `backward`, and call it.
_apply = super(torch.autograd.Function, CgemmLayer).apply  # As in `routes`.
_apply_autocast = super(torch.autograd.Function, CgemmAutocastLayer).apply
