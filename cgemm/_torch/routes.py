"""Multiplies tensors by the cheapest way that PyTorch's present state allows.

Gradients are products too, so the modules that compute them call back into this one.
"""

from typing import Any

import _cgemm
import torch
from torch import Tensor
from torch._C import _are_functorch_transforms_active, _has_storage, _is_tracing, _len_torch_dispatch_stack
from torch.autograd import forward_ad

from . import batching, gradients, tangents
from .schema import Operands, Options, call_operator
from .tensors import PLAIN_CLASSES, has_tangent


def multiply(operands: Operands, options: Options) -> Tensor:
    """Autocast does not apply, and the epilogue is a name or a formula."""
    if _are_functorch_transforms_active():
        transform = torch._C._functorch.peek_interpreter_stack().key()
        if transform == torch._C._functorch.TransformType.Functionalize:  # Which takes no autograd.Function.
            return _dispatch(operands, options)
        return _Transformable.apply(options, *operands)
    if forward_ad._current_level >= 0 and any(isinstance(x, Tensor) and has_tangent(x) for x in operands):
        return _Transformable.apply(options, *operands)
    if _len_torch_dispatch_stack() or _is_tracing():
        return _dispatch(operands, options)
    if torch.is_grad_enabled():
        needs_gradient = False
        for x in operands:
            if type(x) in PLAIN_CLASSES and _has_storage(x):
                needs_gradient = needs_gradient or x.requires_grad
            elif x is not None and isinstance(x, Tensor):
                return _dispatch(operands, options)
        if needs_gradient:
            return _apply_eager(options, *operands)
    return _compute(operands, options)


def _compute(operands: Operands, options: Options) -> Tensor:
    result = _cgemm._gemm_here(*operands[:5], epilogue_args=operands[5:], **options)
    return _dispatch(operands, options) if result is NotImplemented else result


def _dispatch(operands: Operands, options: Options) -> Tensor:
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


class _Eager(torch.autograd.Function):  # type: ignore[misc]
    """Skips the dispatcher, which costs many times as much as a small product."""

    @staticmethod
    def forward(ctx: Any, options: Options, *operands: Any) -> Tensor:
        result = _compute(operands, options)
        gradients.save(ctx, operands, options, result)
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return None, *gradients.backward(ctx, gradient)


# Function.apply first looks for torch.func's transforms and their tensors, as `multiply` has done.
_apply_eager = super(torch.autograd.Function, _Eager).apply


class _Transformable(torch.autograd.Function):  # type: ignore[misc]
    """For torch.func and forward mode, which an operator's registered gradient does not serve."""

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
        return tangents.of_result(ctx, moved)

    @staticmethod
    def vmap(info: Any, axes: tuple[Any, ...], options: Options, *operands: Any) -> tuple[Tensor, int]:
        return batching.multiply_batch(info.batch_size, axes[1:], operands, options), 0
