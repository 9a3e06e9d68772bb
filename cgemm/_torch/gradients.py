"""The operator's backward pass. No intermediate value has less range than float32."""

import contextlib
import math
from types import SimpleNamespace
from typing import Any, NamedTuple

import _cgemm
import torch
from torch import Tensor

from .activations import COMPLEX_ACTIVATIONS, backward_from_input, backward_from_result, result_suffices
from .schema import gemm_operands, multiply


class _Layout(NamedTuple):
    """What a gradient needs to know of an input whose elements it does not read."""

    shape: tuple[int, ...]
    dtype: torch.dtype
    device: torch.device


def _working_type(*tensors: Tensor | None) -> torch.dtype:
    """The type of intermediate values, which is at least float32."""
    types = {x.dtype for x in tensors if x is not None}
    wide = torch.float64 if types & {torch.float64, torch.complex128} else torch.float32
    return torch.promote_types(wide, torch.complex64) if any(x.is_complex for x in types) else wide


def save(ctx: Any, inputs: tuple[Any, ...], keyword_only_inputs: dict[str, Any], output: Tensor) -> None:
    a, b, alpha, beta, c, alpha_tensor, beta_tensor = inputs
    ctx.numbers, ctx.options = (alpha, beta), SimpleNamespace(**keyword_only_inputs)
    epilogue = ctx.options.epilogue
    if not (output.is_floating_point() or output.is_complex()):
        raise TypeError(f"a result of type {output.dtype} cannot carry gradients: detach the operands")
    if output.is_complex() and epilogue not in COMPLEX_ACTIVATIONS:
        raise TypeError(f"epilogue {epilogue!r} has no gradient for complex values")
    tensors = a, b, c, alpha_tensor, beta_tensor
    ctx.layouts = [None if x is None else _Layout(tuple(x.shape), x.dtype, x.device) for x in tensors]
    ctx.wide = _working_type(a, b, c, output)

    # Only what the wanted gradients read is kept, so that the rest may be freed or updated in place.
    for_a, for_b, for_c, for_alpha, for_beta = (x is not None and x.requires_grad for x in tensors)
    read = for_b or for_alpha, for_a or for_alpha, for_beta, for_a or for_b, for_c
    keeps_result = result_suffices(epilogue, output.dtype, ctx.wide)
    repeats_product = epilogue is not None and not keeps_result
    kept = [x if is_read or repeats_product else None for x, is_read in zip(tensors, read, strict=True)]
    ctx.save_for_backward(*kept, output if keeps_result else None)


def _conjugate(x: Any) -> Any:
    return x.conj() if isinstance(x, Tensor) else x.conjugate() if isinstance(x, complex) else x


def _round(gradient: Tensor, layout: _Layout) -> Tensor:
    """The gradient of an input that was promoted and moved."""
    if gradient.is_complex() and not layout.dtype.is_complex:
        gradient = gradient.real
    return gradient.to(layout.device, layout.dtype)


def _sum_to(gradient: Tensor, shape: tuple[int, ...], wide: torch.dtype) -> Tensor:
    padded = (1,) * (gradient.ndim - len(shape)) + shape
    axes = [axis for axis, size in enumerate(padded) if size == 1 and gradient.shape[axis] != 1]
    return (gradient.sum(axes, dtype=wide) if axes else gradient).reshape(shape)


def _factor_gradient(layout: _Layout, left: Tensor, right: Tensor, alpha: Any, **options: Any) -> Tensor:
    """`alpha * left @ right`, summed over the batch axes along which the factor was broadcast.

    Those axes join K, so the sum is part of the product and no batch of gradients is ever stored.
    """
    rank = max(left.ndim, right.ndim) - 2
    left, right = (x.reshape((1,) * (rank + 2 - x.ndim) + tuple(x.shape)) for x in (left, right))
    padded = (1,) * (rank + 2 - len(layout.shape)) + layout.shape
    summed = [axis for axis in range(rank) if padded[axis] == 1 and left.shape[axis] != 1]
    if summed:
        kept = [axis for axis in range(rank) if axis not in summed]
        depth = math.prod([left.shape[axis] for axis in summed]) * left.shape[-1]
        left = left.permute(*kept, rank, *summed, rank + 1)
        right = right.permute(*kept, *summed, rank, rank + 1)
        left = left.reshape(*left.shape[: len(kept) + 1], depth)
        right = right.reshape(*right.shape[: len(kept)], depth, right.shape[-1])
    dtype = layout.dtype
    if left.is_complex() or right.is_complex():
        dtype = torch.complex128 if dtype in (torch.float64, torch.complex128) else torch.complex64
    return _round(multiply(left, right, alpha, out_dtype=dtype, **options).reshape(layout.shape), layout)


def _refuse_freed(x: Tensor | None) -> None:
    """PyTorch's own operations would read past a storage that has shrunk since the forward pass."""
    if x is not None and type(x) in (Tensor, torch.nn.Parameter):
        with contextlib.suppress(TypeError):  # For a tensor that never had memory.
            _cgemm.TensorView(x.detach())


def _widen(x: Tensor | None) -> Tensor | None:
    return x.to(_working_type(x)) if x is not None and x.requires_grad else x


def backward(ctx: Any, gradient: Any) -> tuple[Tensor | None, ...]:
    saved = ctx.saved_tensors
    for x in saved:
        _refuse_freed(x)
    if torch.is_grad_enabled():  # A higher gradient has a term for each use, which are added before rounding.
        gradient, *saved = map(_widen, (gradient, *saved))
    a, b, c, alpha_tensor, beta_tensor, result = saved
    a_layout, b_layout, c_layout, alpha_layout, beta_layout = ctx.layouts
    _, _, alpha, beta, _ = gemm_operands(a, b, *ctx.numbers, c, alpha_tensor, beta_tensor)
    given, wide = ctx.options, ctx.wide
    conj_a, conj_b = given.conj_a, given.conj_b
    options = {"precision": given.precision, "run_on": given.run_on, "memory_limit": given.memory_limit}
    again = {"conj_a": conj_a, "conj_b": conj_b, "out_dtype": wide, **options}
    is_bfloat16 = gradient.dtype == a_layout.dtype == b_layout.dtype == torch.bfloat16
    if gradient.dtype.itemsize == 1:  # PyTorch has no arithmetic in float8.
        gradient = gradient.float()

    if result is not None:
        gradient = backward_from_result(given.epilogue, gradient, result)
    elif given.epilogue is not None:
        gradient = backward_from_input(given.epilogue, gradient, multiply(a, b, alpha, beta, c, **again))

    # bfloat16 has float32's range, so rounding to it, as PyTorch does, is safe and keeps the products fast.
    matrices = gradient.bfloat16() if is_bfloat16 and not torch.is_grad_enabled() else gradient
    matrices = matrices.unsqueeze(-1) if len(b_layout.shape) == 1 else matrices
    matrices = matrices.unsqueeze(-2) if len(a_layout.shape) == 1 else matrices

    # Each is the conjugate of the usual formula where its operand was conjugated on load.
    def of_a() -> Tensor:
        scale, flags = alpha if conj_a else _conjugate(alpha), {"conj_a": conj_a, "conj_b": conj_a == conj_b}
        transposed = b.unsqueeze(0) if b.ndim == 1 else b.mT
        return _factor_gradient(a_layout, matrices, transposed, scale, **flags, **options)

    def of_b() -> Tensor:
        scale, flags = alpha if conj_b else _conjugate(alpha), {"conj_a": conj_a == conj_b, "conj_b": conj_b}
        transposed = a.unsqueeze(1) if a.ndim == 1 else a.mT
        return _factor_gradient(b_layout, transposed, matrices, scale, **flags, **options)

    def of_c() -> Tensor:
        summed = _sum_to(gradient, c_layout.shape, wide)
        if beta is not None:
            summed = summed.to(wide) * _conjugate(beta.to(wide) if isinstance(beta, Tensor) else beta)
        return _round(summed, c_layout)

    def of_alpha() -> Tensor:
        return _round((gradient * multiply(a, b, **again).conj().to(gradient.device)).sum(), alpha_layout)

    def of_beta() -> Tensor:
        if c_layout is None:
            return torch.zeros((), dtype=beta_layout.dtype, device=beta_layout.device)
        summed = _sum_to(gradient, c_layout.shape, wide)
        return _round((summed * c.to(summed.device, wide).conj()).sum(), beta_layout)

    formulas: list[Any] = [of_a, of_b, None, None, of_c, of_alpha, of_beta]
    # The dispatcher drops trailing arguments that have their default values.
    return tuple(of() if needed else None for of, needed in zip(formulas, ctx.needs_input_grad, strict=False))
