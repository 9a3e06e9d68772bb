"""The arrays that a `Quantized` holds, each in its own library."""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import _cgemm
import numpy as np
from numpy.typing import NDArray

from .._call.arguments import view_of
from .._call.shapes import Shape
from .._containers.contents import holds_container
from .._containers.labels import compare_labels, labels_of
from .._libraries.classes import Library, kind_of

_KEPT = Library.NUMPY, Library.TORCH, Library.CUPY, Library.JAX, Library.NUMBA


class Parts(NamedTuple):
    """As csrc/python/quantized.c reads them."""

    values: Any
    scales: Any
    zeros: Any
    places: Any  # The inverse of `order`, as int32.
    format: int
    block: tuple[int, int]
    axes: tuple[int, ...]  # The stored axis that each of the array's is.


def as_part(x: Any, name: str) -> Any:
    """`x` if it can be indexed as an array, else a view of it or its numbers."""
    view = view_of(x, name)
    return x if kind_of(x) in _KEPT else view if view.device != "cpu" else view.numpy()


def check_part_labels(given: dict[str, Any], shape: Shape, block: tuple[int, int]) -> None:
    """An axis of blocks meets that of the values only where each block is one of their elements long."""
    if sum(map(holds_container, given.values())) < 2:
        return
    rank, packed = len(shape), np.shape(given["values"])[-1] != shape[-1]
    of_blocks = (*range(rank - 2), rank - 2 + 2 * (block[0] > 1), rank - 1 + 2 * (block[1] > 1 or packed))
    indices = {"values": tuple(range(rank)), "scales": of_blocks, "zeros": of_blocks}
    compare_labels({name: labels_of(x, name) for name, x in given.items()}, indices, (*shape, *shape[-2:]))


def powers_as_bytes(scales: Any) -> Any:
    """float8_e8m0fnu has the bits that uint8 scales have."""
    if not str(getattr(scales, "dtype", "")).endswith("float8_e8m0fnu"):
        return scales
    return scales.view(sys.modules["torch"].uint8 if kind_of(scales) is Library.TORCH else np.uint8)


def on_host(x: Any, name: str) -> NDArray[Any]:
    """A copy, since sharing a tensor's memory would make its storage unresizable."""
    view = view_of(x, name)
    return np.asarray(view.__array__(copy=True), view.dtype.newbyteorder("="))


def beside(model: Any, array: NDArray[Any]) -> Any:
    """`array` on the device of `model`, and in its library."""
    device, array = _cgemm.TensorView(model).device, np.ascontiguousarray(array)
    if kind_of(model) is Library.JAX:
        return sys.modules["jax"].device_put(
            array, min(model.devices(), key=str) if model.committed else None
        )
    if kind_of(model) is Library.TORCH:
        return sys.modules["torch"].from_dlpack(_cgemm.TensorView(array)).to(model.device, copy=True)
    if kind_of(model) is Library.CUPY:
        with model.device:
            return sys.modules["cupy"].asarray(array)
    return array if device == "cpu" else _cgemm.to_device(array, device)


class _Remade:
    """Arrives from a pickle as what the function makes of the arguments."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self._call = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self._call


def _viewed_as(tensor: Any, dtype: Any) -> Any:
    return tensor.view(dtype)


def for_pickle(x: Any) -> Any:
    """A view of GPU memory goes through the host, and PyTorch cannot read its own pickles of float8."""
    if isinstance(x, _cgemm.TensorView) or kind_of(x) is Library.NUMBA:
        view = _cgemm.TensorView(x)
        return _Remade(_cgemm.to_device, view.numpy(), view.device)
    if kind_of(x) is Library.TORCH and "float8" in str(x.dtype):
        return _Remade(_viewed_as, x.view(sys.modules["torch"].uint8), x.dtype)
    return x
