"""The gradients of the named activations."""

import torch
from torch import Tensor

COMPLEX_ACTIVATIONS = None, "sigmoid", "tanh", "silu"


def result_suffices(name: str | None, dtype: torch.dtype, wide: torch.dtype) -> bool:
    """Whether a result that was rounded from `wide` to `dtype` still tells the derivative."""
    if name == "relu":  # It needs only the sign, which a type of the same range keeps.
        return bool(torch.finfo(dtype).tiny == torch.finfo(wide).tiny)
    return name in ("sigmoid", "tanh") and dtype == wide


def backward_from_result(name: str, gradient: Tensor, result: Tensor) -> Tensor:
    result = result.to(gradient.dtype)
    if name == "relu":
        return torch.ops.aten.threshold_backward(gradient, result, 0)
    return getattr(torch.ops.aten, f"{name}_backward")(gradient, result)


def backward_from_input(name: str, gradient: Tensor, x: Tensor) -> Tensor:
    if name == "relu":  # Selecting rounds nothing, so the products that follow keep their narrow type.
        return torch.where(x <= 0, 0, gradient)
    gradient = gradient.to(x.dtype)
    if not x.is_complex():  # Every derivative is 0 or 1 long before, and a power of x must not overflow.
        x = x.clamp(-1e4, 1e4)
    if name in ("gelu", "gelu_tanh"):
        return torch.ops.aten.gelu_backward(gradient, x, approximate="none" if name == "gelu" else "tanh")
    if name == "silu" and not x.is_complex() and not torch.is_grad_enabled():
        return torch.ops.aten.silu_backward(gradient, x)  # Which has no derivative, and no complex form.
    if name == "tanh":
        return gradient * (4 * torch.sigmoid(2 * x) * torch.sigmoid(-2 * x)).conj()
    rest = torch.sigmoid(-x)  # As 1 - sigmoid(x), it would cancel.
    return gradient * (torch.sigmoid(x) * (rest if name == "sigmoid" else 1 + x * rest)).conj()
