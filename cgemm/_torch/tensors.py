"""What the C module asks about tensors, off the common path."""

import contextlib
import ctypes
import functools
import operator
from collections.abc import Iterable, Iterator
from typing import Any

import torch

PLAIN_CLASSES = frozenset({torch.Tensor, torch.nn.Parameter})
has_names = getattr(torch.Tensor, "has_names", lambda _: False)  # Later releases have no named tensors.


def _offsets_of(value: int, address: int, most_bytes: int) -> Iterator[int]:
    offsets = range(0, most_bytes, ctypes.sizeof(ctypes.c_uint64))
    return (each for each in offsets if ctypes.c_uint64.from_address(address + each).value == value)


def _layout() -> tuple[int, int]:
    """Where a tensor's object holds its implementation, and that its dispatch keys. Asking takes 0.1 us."""
    probe = torch._C._dynamo.guards._empty_strided_cpu((), (), torch.float32)
    handle = next(_offsets_of(probe._cdata, id(probe), torch._C.TensorBase.__basicsize__))
    # A word that was never written may hold any keys, but does not follow a change.
    for offset in _offsets_of(torch._C._dispatch_keys(probe).raw_repr(), probe._cdata, 256):
        torch._C._set_neg(probe, True)
        follows = ctypes.c_uint64.from_address(probe._cdata + offset).value & _keys("Negative")
        torch._C._set_neg(probe, False)
        if follows:
            return handle, offset
    raise TypeError("this PyTorch lays its tensors out in an unknown way: upgrade cgemm")


def _keys(*names: str) -> int:
    sets = (torch._C.DispatchKeySet(getattr(torch._C.DispatchKey, name)) for name in names)
    return int(functools.reduce(operator.or_, sets).raw_repr())


def torch_parts() -> tuple[Any, ...]:
    """What csrc/python/torch.c keeps at hand."""
    stable_interface = ctypes.CDLL(torch._C.__file__)
    storage_functions = (
        stable_interface.aoti_torch_get_storage_offset,
        stable_interface.aoti_torch_get_storage_size,
    )
    return (
        torch,
        vars(torch.autograd.forward_ad),
        torch.is_grad_enabled,
        torch.is_inference_mode_enabled,
        torch._C._increment_version,
        torch._C._is_tracing,
        torch._C._len_torch_dispatch_stack,
        torch._C._is_any_autocast_enabled,
        torch._C._has_storage,
        PLAIN_CLASSES,
        torch._C._dynamo.guards._empty_strided_cpu,
        torch._C._dynamo.guards._empty_strided_cuda,
        getattr(torch._C, "_cuda_getDevice", None),  # A build without CUDA has none.
        torch._C.TensorBase.requires_grad,
        torch.Tensor.__dlpack_c_exchange_api__,
        *_layout(),
        _keys("Negative"),
        _keys("Conjugate"),
        _keys("CPU", "CUDA", "ADInplaceOrView", "AutogradCPU", "AutocastCPU", "AutocastCUDA"),
        *(ctypes.cast(function, ctypes.c_void_p).value for function in storage_functions),
    )


def torch_makes_a_graph() -> bool:
    return torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.PROXY) is not None


def autocast_type(tensor: Any) -> Any:
    """What autocast converts it to, or None."""
    kind = "cuda" if tensor.is_cuda else "cpu" if tensor.is_cpu else None
    is_eligible = kind and tensor.is_floating_point() and tensor.dtype != torch.float64
    return torch.get_autocast_dtype(kind) if is_eligible and torch.is_autocast_enabled(kind) else None


def without_names(tensor: Any) -> Any:
    """Most of PyTorch's operations refuse a named tensor."""
    return tensor.rename(None) if has_names(tensor) else tensor


def empty_beside(tensor: Any, shape: tuple[int, ...], strides: tuple[int, ...], dtype: Any) -> Any:
    """`new_empty_strided` alone refuses names, and torch.func's transforms would wrap its result."""
    with torch._C._DisableFuncTorch():
        return without_names(tensor).new_empty_strided(shape, strides, dtype=dtype)


def refuse_unless_lazy(tensor: Any, name: str) -> None:
    """For a tensor that PyTorch would not export: only the operator can take those that have no memory."""
    functorch = torch._C._functorch
    if (
        tensor.is_meta
        or functorch.is_functorch_wrapped_tensor(tensor)
        or functorch.is_legacy_batchedtensor(tensor)
    ):
        return
    if tensor.device.type not in ("cpu", "cuda"):
        raise ValueError(f"{name} is on {tensor.device}, which is neither the host nor a CUDA GPU")
    kind = "nested" if tensor.is_nested else tensor.dtype if tensor.layout == torch.strided else tensor.layout
    raise TypeError(f"{name} is a {kind} tensor, which is not supported")


def _unpack_dual(tensor: Any) -> Any:
    """There is only one level. A compiled graph enters it without telling PyTorch's Python side."""
    return torch.autograd.forward_ad.unpack_dual(tensor, level=0)


def has_tangent(tensor: Any) -> bool:
    if torch._C._dispatch_tls_is_dispatch_key_excluded(torch._C.DispatchKey.AutogradFunctionality):
        return False  # Below autograd, the question fails an assertion.
    if torch._C._functorch.is_legacy_batchedtensor(tensor):
        return False  # It cannot be asked, but the operator is run on each of its items.
    return _unpack_dual(tensor).tangent is not None


@contextlib.contextmanager
def keeping_outer_tangents(saved: Iterable[Any]) -> Iterator[list[Any]]:
    """For a Function's `jvp`, which PyTorch runs with forward mode off, even for the transforms around it.

    Gives the saved tensors without the tangents that are being used, which would start the `jvp` again.
    """
    with torch.autograd.forward_ad._set_fwd_grad_enabled(True):
        yield [_unpack_dual(x).primal if isinstance(x, torch.Tensor) and has_tangent(x) else x for x in saved]
