"""What the C module asks about other libraries: once for a class, or off the common path.

A library is imported here only when one of its objects is at hand, so it is already loaded.
"""

import enum
from typing import Any


class Library(enum.IntEnum):
    """Numbered as in csrc/python/operand.h."""

    OTHER = 0
    NUMPY = 1
    CGEMM = 2
    TORCH = 3
    CUPY = 4
    JAX = 5
    NUMBA = 6
    DASK = 7
    TORCH_OPERATOR = 8


_SPARSE = "a sparse matrix, which is not supported: make it dense first"

# By package and class name. Text says why the class is refused.
_CLASSES: dict[tuple[str, str], Library | str] = {
    ("numpy", "ndarray"): Library.NUMPY,
    ("numpy", "generic"): Library.NUMPY,
    ("torch", "Tensor"): Library.TORCH,
    ("cupy", "ndarray"): Library.CUPY,
    ("jaxlib", "ArrayImpl"): Library.JAX,
    ("numba", "DeviceNDArrayBase"): Library.NUMBA,
    ("dask", "Array"): Library.DASK,
    ("numpy", "MaskedArray"): "a masked array, which is not supported: fill it first",
    ("jax", "Tracer"): "being traced by JAX, and cgemm cannot run under jit, grad or vmap",
    ("scipy", "_spbase"): _SPARSE,
    ("cupyx", "spmatrix"): _SPARSE,
    ("sparse", "SparseArray"): _SPARSE,
}


def library_of(cls: type, name: str) -> Library:
    """The library of the argument `name`, which is an instance of `cls`."""
    keys = ((str(base.__module__).partition(".")[0], base.__name__) for base in cls.__mro__)
    found = next((_CLASSES[key] for key in keys if key in _CLASSES), Library.OTHER)
    if isinstance(found, str):
        raise TypeError(f"{name} is {found}")
    if found is Library.TORCH:
        import torch

        if cls.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:  # type: ignore[attr-defined]
            return Library.TORCH_OPERATOR
    return found


def torch_parts() -> tuple[Any, ...]:
    """What csrc/python/torch.c keeps at hand."""
    import torch

    table = getattr(torch.Tensor, "__dlpack_c_exchange_api__", None)
    increment_version = torch._C._increment_version if table else torch.autograd.graph.increment_version
    recording = torch._C._is_tracing, torch._C._len_torch_dispatch_stack
    return torch, vars(torch.autograd.forward_ad), torch.is_grad_enabled, increment_version, *recording, table


def torch_makes_a_graph() -> bool:
    import torch

    return torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.PROXY) is not None


def refuse_unless_lazy(tensor: Any, name: str) -> None:
    """For a tensor that PyTorch would not export: only the operator can take those that have no memory."""
    import torch

    if tensor.is_meta or torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        return
    if tensor.device.type not in ("cpu", "cuda"):
        raise ValueError(f"{name} is on {tensor.device}, which is neither the host nor a CUDA GPU")
    kind = "nested" if tensor.is_nested else tensor.dtype if tensor.layout == torch.strided else tensor.layout
    raise TypeError(f"{name} is a {kind} tensor, which is not supported")


def refuse_tangent(tensor: Any, name: str) -> None:
    import torch

    if torch.autograd.forward_ad.unpack_dual(tensor).tangent is not None:
        raise TypeError(f"{name} has a forward-mode gradient, which cgemm does not compute")


def numba_empty(model: Any, shape: tuple[int, ...], dtype: Any) -> tuple[Any, int]:
    """A new array on the stream of `model`, and its address."""
    from numba import cuda

    array = cuda.device_array(shape, dtype, stream=model.stream)
    return array, array.__cuda_array_interface__["data"][0]


def jax_bytes(model: Any, size: int, dtype: Any) -> Any:
    """Memory from JAX's pool, on the device of `model`, for a result of `size` bytes."""
    import jax

    if jax.dtypes.canonicalize_dtype(dtype) != dtype:
        raise TypeError(f"the result is {dtype}, which JAX holds only with jax_enable_x64: pass out_dtype")
    # JAX compiles for each new size, so there are only sixteen for each power of two.
    step = max(4096, 1 << max(size.bit_length() - 5, 0))
    with jax.ensure_compile_time_eval():
        return jax.numpy.empty(max(-(-size // step), 1) * step, "uint8", device=min(model.devices(), key=str))


def jax_array(view: Any) -> Any:
    import jax

    with jax.ensure_compile_time_eval():
        return jax.dlpack.from_dlpack(view)
