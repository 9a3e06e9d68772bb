"""Which library a class belongs to. The C module asks once for each class.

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
