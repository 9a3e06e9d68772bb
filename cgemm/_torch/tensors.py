"""What the C module asks about tensors, off the common path."""

from typing import Any

import torch


def torch_parts() -> tuple[Any, ...]:
    """What csrc/python/torch.c keeps at hand."""
    table = getattr(torch.Tensor, "__dlpack_c_exchange_api__", None)
    increment_version = torch._C._increment_version if table else torch.autograd.graph.increment_version
    recording = torch._C._is_tracing, torch._C._len_torch_dispatch_stack
    return torch, vars(torch.autograd.forward_ad), torch.is_grad_enabled, increment_version, *recording, table


def torch_makes_a_graph() -> bool:
    return torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.PROXY) is not None


def refuse_unless_lazy(tensor: Any, name: str) -> None:
    """For a tensor that PyTorch would not export: only the operator can take those that have no memory."""
    if tensor.is_meta or torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        return
    if tensor.device.type not in ("cpu", "cuda"):
        raise ValueError(f"{name} is on {tensor.device}, which is neither the host nor a CUDA GPU")
    kind = "nested" if tensor.is_nested else tensor.dtype if tensor.layout == torch.strided else tensor.layout
    raise TypeError(f"{name} is a {kind} tensor, which is not supported")


def refuse_tangent(tensor: Any, name: str) -> None:
    if torch.autograd.forward_ad.unpack_dual(tensor).tangent is not None:
        raise TypeError(f"{name} has a forward-mode gradient, which cgemm does not compute")
