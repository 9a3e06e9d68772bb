"""The operator's backward pass. No intermediate value overflows or underflows for want of range."""

import contextlib
import math
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any, NamedTuple

import _cgemm
import torch
from torch import Tensor

from .activations import COMPLEX_ACTIVATIONS, backward_from_input, backward_from_result, result_suffices
from .schema import gemm_operands, multiply

_NEED_DOUBLE = {torch.float64, torch.complex128, torch.int32, torch.uint32, torch.int64, torch.uint64}


class _Layout(NamedTuple):
    """What a gradient needs to know of an input whose elements it does not read."""

    shape: tuple[int, ...]
    dtype: torch.dtype
    device: torch.device


def _working_type(*tensors: Tensor | None) -> torch.dtype:
    """The type of intermediate values, which is at least float32."""
    types = {x.dtype for x in tensors if x is not None}
    wide = torch.float64 if types & _NEED_DOUBLE else torch.float32
    return torch.promote_types(wide, torch.complex64) if any(x.is_complex for x in types) else wide


@contextlib.contextmanager
def _recording_gradients() -> Iterator[None]:
    """PyTorch calls `save` with gradients off, and below autograd in its dispatcher."""
    key = torch._C.DispatchKey.AutogradFunctionality
    with torch.enable_grad(), torch._C._SetExcludeDispatchKeyGuard(key, False):
        yield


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
    ctx.wide = _working_type(*tensors, output)

    # Only what the wanted gradients read is kept, so that the rest may be freed or updated in place.
    for_a, for_b, for_c, for_alpha, for_beta = (x is not None and x.requires_grad for x in tensors)
    read = for_b or for_alpha, for_a or for_alpha, for_beta, for_a or for_b, for_c
    kept = [x if is_read else None for x, is_read in zip(tensors, read, strict=True)]
    result = output if result_suffices(epilogue, output.dtype, ctx.wide) else None
    sums = None
    if epilogue is not None and result is None:
        # The activation's input is needed: keep it, or copies of the rest to compute it from, if smaller.
        rest = [x for x, is_read in zip(tensors, read, strict=True) if x is not None and not is_read]
        copied_bytes = sum(x.numel() * x.dtype.itemsize for x in rest)
        with _recording_gradients():  # Higher gradients pass through either.
            # A symbolic size is not asked.
            if (copied_bytes > output.numel() * ctx.wide.itemsize) is True:
                sums = _multiply_again(ctx, gemm_operands(*inputs))
            else:
                kept = [
                    x if x is None or is_read else x.clone() for x, is_read in zip(tensors, read, strict=True)
                ]
    ctx.save_for_backward(*kept, result, sums)


def _settings(ctx: Any) -> dict[str, Any]:
    return {name: getattr(ctx.options, name) for name in ("precision", "run_on", "memory_limit")}


def _multiply_again(ctx: Any, operands: tuple[Any, ...], dtype: torch.dtype | None = None) -> Tensor:
    options = _settings(ctx) | {"conj_a": ctx.options.conj_a, "conj_b": ctx.options.conj_b}
    return multiply(*operands, **options | {"out_dtype": dtype or ctx.wide})


def _narrow(gradient: Tensor, alpha: Any, dtype: torch.dtype) -> tuple[Tensor, Any]:
    """The sum's gradient in a 16-bit type, which keeps the products fast, and the alpha that goes with it."""
    if dtype == torch.bfloat16 or gradient.dtype == dtype or gradient.numel() == 0:
        return gradient.to(dtype), alpha
    # float16 has little range, so a power of two brings the largest element near the top of it.
    largest = torch.linalg.vector_norm(gradient, math.inf).float().nan_to_num(2.0**16, 2.0**16)
    unit = torch.exp2(largest.clamp(min=2.0**-60).log2().floor() - 14)
    if isinstance(alpha, Tensor):
        alpha = alpha.to(_working_type(alpha))
    return (gradient / unit).to(dtype), unit if alpha is None else alpha * unit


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
    a, b, c, alpha_tensor, beta_tensor, result, sums = saved
    a_layout, b_layout, c_layout, alpha_layout, beta_layout = ctx.layouts
    _, _, alpha, beta, _ = gemm_operands(a, b, *ctx.numbers, c, alpha_tensor, beta_tensor)
    given, wide = ctx.options, ctx.wide
    conj_a, conj_b = given.conj_a, given.conj_b
    options, incoming = _settings(ctx), gradient.dtype
    if gradient.dtype.itemsize == 1:  # PyTorch has no arithmetic in float8.
        gradient = gradient.float()

    if result is not None:
        gradient = backward_from_result(given.epilogue, gradient, result)
    elif given.epilogue is not None:
        sums = _multiply_again(ctx, (a, b, alpha, beta, c)) if sums is None else sums
        gradient = backward_from_input(given.epilogue, gradient, sums)

    matrices = gradient
    is_narrow = all(x.dtype == incoming or x.dtype.itemsize == 1 for x in (a_layout, b_layout))
    if is_narrow and incoming.itemsize == 2 and any(ctx.needs_input_grad[:2]) and not torch.is_grad_enabled():
        matrices, alpha = _narrow(gradient, alpha, incoming)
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
        # Even the narrowest integers have sums that float32 rounds.
        is_exact = not any(x.is_floating_point() or x.is_complex() for x in (a, b))
        product = _multiply_again(ctx, (a, b), dtype=torch.float64 if is_exact else None)
        return _round((gradient * product.conj().to(gradient.device)).sum(), alpha_layout)

    def of_beta() -> Tensor:
        if c_layout is None:
            return torch.zeros((), dtype=beta_layout.dtype, device=beta_layout.device)
        summed = _sum_to(gradient, c_layout.shape, wide)
        return _round((summed * c.to(summed.device, wide).conj()).sum(), beta_layout)

    formulas: list[Any] = [of_a, of_b, None, None, of_c, of_alpha, of_beta]
    # The dispatcher drops trailing arguments that have their default values.
    return tuple(of() if needed else None for of, needed in zip(formulas, ctx.needs_input_grad, strict=False))
