"""Turns a call under `vmap` into one call with one more batch axis."""

from typing import Any

import torch
from torch import Tensor
from torch._C import _functorch
from torch._functorch.pyfunctorch import temporarily_pop_interpreter_stack

from .._call.arguments import POSITIONAL
from .._call.shapes import name_axes
from .._epilogue.reducing import Reducing
from . import formulas, routes
from .result_types import result_type, working_type
from .schema import Operands, Options


def _check_shapes(operands: list[Any]) -> int:
    """Of one item, so that an error gives the shapes that the caller sees. Returns the result's rank."""
    names = *POSITIONAL, *(f"epilogue_args[{i}]" for i in range(len(operands) - 5))
    shapes = {
        name: tuple(x.shape[1:]) for name, x in zip(names, operands, strict=True) if isinstance(x, Tensor)
    }
    return len(name_axes(shapes)[1])


def _padded(x: Tensor, rank: int) -> Tensor:
    return x if x.ndim > rank else x[(slice(None), *[None] * (1 + rank - x.ndim))]


def multiply_mapped(vmap: Any, operands: Operands, options: Options) -> Any:
    """For the innermost transform. The way through an autograd.Function costs several times a small call."""
    level = vmap.level()
    pairs = (_functorch._unwrap_batched(x, level) if isinstance(x, Tensor) else (x, None) for x in operands)
    items, axes = zip(*pairs, strict=True)
    size = next((x.shape[axis] for x, axis in zip(items, axes, strict=True) if axis is not None), None)
    with temporarily_pop_interpreter_stack():
        if size is None:
            return routes.multiply(items, options)
        result = multiply_batch(size, axes, items, options)
    if isinstance(result, Tensor):
        return _functorch._add_batch_dim(result, 0, level)
    return tuple(_functorch._add_batch_dim(x, 0, level) for x in result)


def multiply_batch(size: int, axes: tuple[Any, ...], operands: Operands, options: Options) -> Any:
    """`axes` has each operand's mapped axis, or None. The result's is its first."""
    items = [
        x
        if not isinstance(x, Tensor) or axis == 0
        else x.unsqueeze(0)
        if axis is None
        else x.movedim(axis, 0)
        for x, axis in zip(operands, axes, strict=True)
    ]
    rank = _check_shapes(items)
    a, b = items[:2]
    is_row, is_column = a.ndim == 2, b.ndim == 2  # Vectors become matrices, since they gain an axis.

    def like_result(x: Tensor) -> Tensor:
        x = _padded(x, rank)
        x = x.unsqueeze(-1) if is_column else x
        return x.unsqueeze(-2) if is_row else x

    a, b = (_padded(x, rank + is_row + is_column) for x in (a, b.unsqueeze(-1) if is_column else b))
    c, *arguments = (None if x is None else like_result(x) for x in items[4:])
    if axes[2] is None and axes[3] is None:
        a = a.expand(size, *a.shape[1:]) if axes[1] is None else a
        result = routes.multiply((a, b, *operands[2:4], c, *arguments), options)
    else:
        dtype = result_type(operands, options.get("out_dtype"), options.get("epilogue"))
        alpha, beta = (like_result(x) if isinstance(x, Tensor) else x for x in items[2:4])
        sums = _scaled_sums((a, b, alpha, beta, c), options, dtype)
        empty = formulas.without_product((size, *sums.shape[1:]), sums.dtype, sums.device, sums)
        finish = formulas.settings(options) | {"epilogue": options.get("epilogue"), "out_dtype": dtype}
        if isinstance(options.get("epilogue"), Reducing):  # Its results have types of their own.
            finish["out_dtype"] = options.get("out_dtype")
        result = routes.multiply((*empty, *arguments), finish)
    result = result.squeeze(-2) if is_row else result
    return result.squeeze(-1) if is_column else result


def _scaled_sums(operands: Operands, options: Options, result: torch.dtype) -> Tensor:
    """A call has one alpha and one beta, so those that vary are applied after the product."""
    a, b, alpha, beta, c = operands
    linear = result_type(operands, None, None)
    wide = torch.int64
    if linear.is_floating_point or linear.is_complex:
        is_double = result in (torch.float64, torch.complex128)
        types = (x.dtype for x in operands if isinstance(x, Tensor))
        wide = working_type(linear, *types, torch.float64 if is_double else linear)
    product = routes.multiply(
        (a, b, None, None, None), formulas.product_options(options) | {"out_dtype": wide}
    )

    def scaled(x: Tensor, scale: Any) -> Tensor:
        x = x.to(product.device, wide)
        if scale is None:
            return x
        scale = scale.to(x) if isinstance(scale, Tensor) else torch.tensor(scale, dtype=wide, device=x.device)
        return scale * torch.where((scale == 0) & ~x.isfinite(), 0, x)  # A zero leaves its term unread.

    return scaled(product, alpha) if c is None else scaled(product, alpha) + scaled(c, beta)
