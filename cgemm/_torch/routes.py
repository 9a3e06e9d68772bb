"""Multiplies tensors by the cheapest way that PyTorch's present state allows.

Gradients are products too, so the modules that compute them call back into this one.
"""

from collections.abc import Callable
from typing import Any

import _cgemm
import torch
from torch import Tensor
from torch._C import (
    _are_functorch_transforms_active,
    _functorch,
    _has_storage,
    _is_tracing,
    _len_torch_dispatch_stack,
)
from torch.autograd import forward_ad

from .._epilogue.reducing import Reducing
from . import batching, gradients, reductions, tangents
from .schema import Operands, Options, call_operator
from .tensors import PLAIN_CLASSES, has_tangent, keeping_outer_tangents


def multiply(operands: Operands, options: Options) -> Any:
    """Autocast does not apply. The epilogue is a name, a formula, or a Reducing, which gives a tuple."""
    if _are_functorch_transforms_active():
        innermost = _functorch.peek_interpreter_stack()
        if innermost.key() == _functorch.TransformType.Vmap:
            return batching.multiply_mapped(innermost, operands, options)
        return dispatch(operands, options) if is_functionalizing() else transform(operands, options)
    if forward_ad._current_level >= 0 and have_tangents(operands):
        return transform(operands, options)
    if _len_torch_dispatch_stack() or _is_tracing():
        return dispatch(operands, options)
    if torch.is_grad_enabled():
        needs_gradient = False
        for x in operands:
            if type(x) in PLAIN_CLASSES and _has_storage(x):
                needs_gradient = needs_gradient or x.requires_grad
            elif x is not None and isinstance(x, Tensor):
                return dispatch(operands, options)
        if needs_gradient:
            return record(_compute, options, operands)
    return _compute(operands, options)


def is_watched() -> bool:
    """Whether something other than autograd's recording must see a product."""
    return bool(forward_ad._current_level >= 0 or _are_functorch_transforms_active() or is_intercepted())


def is_intercepted() -> bool:
    """Whether a dispatch mode or the tracer must see a product, as an operator."""
    return bool(_len_torch_dispatch_stack() or _is_tracing())


def is_functionalizing() -> bool:
    """That one of torch.func's transforms takes operators, and no autograd.Function."""
    return bool(_functorch.peek_interpreter_stack().key() == _functorch.TransformType.Functionalize)


def have_tangents(operands: Operands) -> bool:
    return any(isinstance(x, Tensor) and has_tangent(x) for x in operands)


def transform(operands: Operands, options: Options) -> Tensor:
    is_reducing = isinstance(options.get("epilogue"), Reducing)
    return (CgemmReduce if is_reducing else _Transformable).apply(options, *operands)


def _compute(operands: Operands, options: Options) -> Tensor:
    result = _cgemm._gemm_here(*operands[:5], epilogue_args=operands[5:], **options)
    return dispatch(operands, options) if result is NotImplemented else result


def dispatch(operands: Operands, options: Options) -> Tensor:
    try:
        return call_operator(operands, options)
    except (TypeError, RuntimeError, AssertionError) as error:
        classes = {type(x) for x in operands if isinstance(x, Tensor)} - PLAIN_CLASSES
        foreign = sorted(
            cls.__name__
            for cls in classes
            if cls.__torch_dispatch__ is not Tensor.__torch_dispatch__
            and not cls.__module__.startswith("torch._subclasses")  # Those of PyTorch's compiler.
        )
        if not foreign or isinstance(error, torch.OutOfMemoryError):
            raise
        raise TypeError(
            f"cgemm cannot multiply a {foreign[0]}, which failed to run the operator cgemm::gemm: convert it "
            f"to a plain tensor, or use torch.matmul. It said: {error}"
        ) from error


class CgemmGemm(torch.autograd.Function):  # type: ignore[misc]
    """Named for the `grad_fn` that users see."""

    @staticmethod
    def forward(ctx: Any, compute: Callable[..., Tensor], options: Options, *operands: Any) -> Tensor:
        result = compute(operands, options)
        gradients.save(ctx, operands, options, result)
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, *gradients.backward(ctx, gradient)


# Function.apply first looks for torch.func's transforms and their tensors, as the callers have done.
_apply = super(torch.autograd.Function, CgemmGemm).apply


def record(compute: Callable[..., Tensor], options: Options, operands: Operands) -> Any:
    if isinstance(options.get("epilogue"), Reducing):
        return transform(operands, options)
    return _apply(compute, options, *operands)


class _Transformable(torch.autograd.Function):  # type: ignore[misc]
    """For torch.func and forward mode."""

    @staticmethod
    def forward(options: Options, *operands: Any) -> Tensor:
        return multiply(operands, options)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.set_materialize_grads(False)
        ctx.save_for_forward(*(x if isinstance(x, Tensor) else None for x in inputs[1:]))
        gradients.save(ctx, inputs[1:], inputs[0], output, may_copy=False)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor | None) -> tuple[Tensor | None, ...]:
        return None, *([None] * len(ctx.layouts) if gradient is None else gradients.backward(ctx, gradient))

    @staticmethod
    def jvp(ctx: Any, _: None, *moved: Tensor | None) -> Tensor:
        with keeping_outer_tangents(ctx.saved_tensors) as saved:
            return tangents.of_result(ctx, gradients.with_numbers(ctx, saved), moved)

    @staticmethod
    def vmap(info: Any, axes: tuple[Any, ...], options: Options, *operands: Any) -> tuple[Tensor, int]:
        return batching.multiply_batch(info.batch_size, axes[1:], operands, options), 0


class CgemmReduce(_Transformable):
    """For every derivative of a call that ends in reductions, beside which the cost of `apply` is small."""

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.save_for_forward(*reductions.save(ctx, inputs[1:], inputs[0], output))

    @staticmethod
    def backward(ctx: Any, *incoming: Tensor | None) -> tuple[Tensor | None, ...]:
        return None, *reductions.backward(ctx, incoming)

    @staticmethod
    def jvp(ctx: Any, _: None, *moved: Tensor | None) -> Any:
        with keeping_outer_tangents(ctx.saved_tensors) as saved:
            return reductions.tangents_of_results(ctx, saved, moved)
