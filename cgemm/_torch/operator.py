"""`torch.ops.cgemm.gemm`: its schema, its results' shapes and types, and its gradients."""

import math
from types import SimpleNamespace
from typing import Any

import _cgemm
import ml_dtypes  # noqa: F401  Gives NumPy the names of the narrow floats.
import numpy as np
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


def _operands(
    a: Any, b: Any, alpha: Any = None, beta: Any = None, c: Any = None, *tensors: Any
) -> tuple[Any, Any, Any, Any, Any]:
    """The operator's positional arguments as `gemm` takes them."""
    alpha_tensor, beta_tensor = (*tensors, None, None)[:2]
    return (
        a,
        b,
        alpha if alpha_tensor is None else alpha_tensor,
        beta if beta_tensor is None else beta_tensor,
        c,
    )


def _run(*arguments: Any, run_on: str | None = None, run_with: str | None = None, **options: Any) -> Tensor:
    operands = (x.detach() if isinstance(x, Tensor) else x for x in _operands(*arguments))
    return _cgemm.gemm(*operands, device=run_on, kernel=run_with, **options)


def _result_shape(a: Tensor, b: Tensor) -> tuple[int, ...]:
    if a.ndim == 0 or b.ndim == 0 or a.shape[-1] != b.shape[-min(2, b.ndim)]:
        raise ValueError(f"a of shape {tuple(a.shape)} cannot be multiplied by b of shape {tuple(b.shape)}")
    columns = b.shape[-1:] if b.ndim > 1 else ()
    return (*torch.broadcast_shapes(a.shape[:-2], b.shape[:-2]), *a.shape[-2:-1], *columns)


def _specimen(x: Any) -> Any:
    """Something real that counts as `x` does towards the result's type."""
    if isinstance(x, Tensor):
        return np.zeros((), str(x.dtype).removeprefix("torch."))
    return {torch.SymBool: True, torch.SymInt: 1, torch.SymFloat: 1.0}.get(type(x), x)


def result_type(*operands: Any, **options: Any) -> Any:
    return getattr(torch, _cgemm._types(*map(_specimen, operands), **options)[1].name)


def _describe(*arguments: Any, out_dtype: Any = None, epilogue: Any = None, **options: Any) -> Tensor:
    a, b, *_ = operands = _operands(*arguments)
    dtype = result_type(*operands, out_dtype=out_dtype, epilogue=epilogue)
    # Beside a meta tensor nothing is computed, so the result must have no elements to read either.
    tensors = [x for x in operands if isinstance(x, Tensor)]
    first = max(tensors, key=lambda x: (x.is_meta, x.is_cuda))
    return first.new_empty(_result_shape(a, b), dtype=dtype)


def _silu_backward(gradient: Tensor, x: Tensor) -> Tensor:
    if not x.is_complex() and not torch.is_grad_enabled():
        return torch.ops.aten.silu_backward(gradient, x)  # Which has no derivative, and no complex form.
    sigmoid = torch.sigmoid(x)
    return gradient * (sigmoid * (1 + x * (1 - sigmoid))).conj()


def _gelu_tanh_backward(gradient: Tensor, x: Tensor) -> Tensor:
    return torch.ops.aten.gelu_backward(gradient, x, approximate="tanh")


# Each takes the gradient, and the activation's result or its input. An input is never stored by the fused
# kernel, so it costs one more product.
_BACKWARD_FROM_RESULT = {
    "relu": lambda gradient, y: torch.ops.aten.threshold_backward(gradient, y, 0),
    "sigmoid": torch.ops.aten.sigmoid_backward,
    "tanh": torch.ops.aten.tanh_backward,
}
_BACKWARD_FROM_INPUT = {
    "gelu": torch.ops.aten.gelu_backward,
    "gelu_tanh": _gelu_tanh_backward,
    "silu": _silu_backward,
}
COMPLEX_ACTIVATIONS = None, "sigmoid", "tanh", "silu"


def _save(ctx: Any, inputs: tuple[Any, ...], keyword_only_inputs: dict[str, Any], output: Tensor) -> None:
    a, b, alpha, beta, c, alpha_tensor, beta_tensor = inputs
    ctx.numbers, ctx.options = (alpha, beta), SimpleNamespace(**keyword_only_inputs)
    epilogue = ctx.options.epilogue
    if not (output.is_floating_point() or output.is_complex()):
        raise TypeError(f"a result of type {output.dtype} cannot carry gradients: detach the operands")
    if output.is_complex() and epilogue not in COMPLEX_ACTIVATIONS:
        raise TypeError(f"epilogue {epilogue!r} has no gradient for complex values")
    # Only what backward reads is kept, so that the rest may be freed or updated in place.
    ctx.c_layout = None if c is None else (c.shape, c.dtype, c.device)
    reads_c = epilogue in _BACKWARD_FROM_INPUT or beta_tensor is not None
    result = output if epilogue in _BACKWARD_FROM_RESULT else None
    ctx.save_for_backward(a, b, c if reads_c else None, alpha_tensor, beta_tensor, result)


def _conjugate(x: Any) -> Any:
    return x.conj() if isinstance(x, Tensor) else x.conjugate() if isinstance(x, complex) else x


def _fit(gradient: Tensor, shape: Any, dtype: torch.dtype, device: torch.device) -> Tensor:
    """The gradient of an input that was broadcast, promoted and moved."""
    if gradient.is_complex() and not dtype.is_complex:
        gradient = gradient.real
    return gradient.sum_to_size(shape).to(device, dtype)


def _fit_to(gradient: Tensor, x: Tensor) -> Tensor:
    return _fit(gradient, x.shape, x.dtype, x.device)


def _operand_gradient(x: Tensor, left: Tensor, right: Tensor, alpha: Any, **options: Any) -> Tensor:
    """`alpha * left @ right`, summed over the batch axes along which the matrices `x` were broadcast.

    Those axes join K, so the sum is part of the product and no batch of gradients is ever stored.
    """
    rank = max(left.ndim, right.ndim) - 2
    left, right, padded = (y[(None,) * (rank + 2 - y.ndim)] for y in (left, right, x))
    summed = [axis for axis in range(rank) if padded.shape[axis] == 1 and left.shape[axis] != 1]
    if summed:
        kept = [axis for axis in range(rank) if axis not in summed]
        depth = math.prod([left.shape[axis] for axis in summed]) * left.shape[-1]
        left = left.permute(*kept, rank, *summed, rank + 1)
        right = right.permute(*kept, *summed, rank, rank + 1)
        left = left.reshape(*left.shape[: len(kept) + 1], depth)
        right = right.reshape(*right.shape[: len(kept)], depth, right.shape[-1])
    dropping_imaginary = (left.is_complex() or right.is_complex()) and not x.is_complex()
    gradient = multiply(left, right, alpha, out_dtype=None if dropping_imaginary else x.dtype, **options)
    return _fit_to(gradient.reshape(x.shape), x)


def _backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    a, b, c, alpha_tensor, beta_tensor, result = ctx.saved_tensors
    _, _, alpha, beta, _ = _operands(a, b, *ctx.numbers, c, alpha_tensor, beta_tensor)
    given = ctx.options
    conj_a, conj_b = given.conj_a, given.conj_b
    options = {"precision": given.precision, "run_on": given.run_on, "memory_limit": given.memory_limit}
    if gradient.dtype.itemsize == 1:  # PyTorch has no arithmetic in float8.
        gradient = gradient.float()
    again = {"conj_a": conj_a, "conj_b": conj_b, "out_dtype": gradient.dtype, **options}

    if given.epilogue in _BACKWARD_FROM_RESULT:
        gradient = _BACKWARD_FROM_RESULT[given.epilogue](gradient, result.to(gradient.dtype))
    elif given.epilogue is not None:
        gradient = _BACKWARD_FROM_INPUT[given.epilogue](gradient, multiply(a, b, alpha, beta, c, **again))

    left, right, matrices = a, b, gradient
    if b.ndim == 1:
        right, matrices = b.unsqueeze(-1), matrices.unsqueeze(-1)
    if a.ndim == 1:
        left, matrices = a.unsqueeze(-2), matrices.unsqueeze(-2)

    # Each is the conjugate of the usual formula where its operand was conjugated on load.
    def of_a() -> Tensor:
        scale, flags = alpha if conj_a else _conjugate(alpha), {"conj_a": conj_a, "conj_b": conj_a == conj_b}
        return _operand_gradient(left, matrices, right.mT, scale, **flags, **options).reshape(a.shape)

    def of_b() -> Tensor:
        scale, flags = alpha if conj_b else _conjugate(alpha), {"conj_a": conj_a == conj_b, "conj_b": conj_b}
        return _operand_gradient(right, left.mT, matrices, scale, **flags, **options).reshape(b.shape)

    def of_c() -> Tensor:
        return _fit(gradient if beta is None else gradient * _conjugate(beta), *ctx.c_layout)

    def of_alpha() -> Tensor:
        return _fit_to(gradient * multiply(a, b, **again).conj(), alpha)

    def of_beta() -> Tensor:
        return torch.zeros_like(beta) if c is None else _fit_to(gradient * c.to(gradient).conj(), beta)

    formulas: list[Any] = [of_a, of_b, None, None, of_c, of_alpha, of_beta]
    # The dispatcher drops trailing arguments that have their default values.
    return tuple(of() if needed else None for of, needed in zip(formulas, ctx.needs_input_grad, strict=False))


torch.library.impl("cgemm::gemm", "default", _run)
torch.library.register_fake("cgemm::gemm", _describe)
torch.library.register_autograd("cgemm::gemm", _backward, setup_context=_save)
