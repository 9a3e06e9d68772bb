"""Which library a class belongs to. The C module asks once for each class.

A library is imported here only when one of its objects is at hand, so it is already loaded.
"""

import enum
from typing import Any

from .versions import refusal


class Library(enum.IntEnum):
    """Numbered as in csrc/python/operand.h."""

    OTHER = 0
    NUMPY = 1
    CGEMM = 2
    TORCH = 3
    CUPY = 4
    JAX = 5
    NUMBA = 6
    TORCH_OPERATOR = 7
    JAX_TRACER = 8
    DASK = 9
    CONTAINER = 10
    QUANTIZED = 11


_SPARSE = "a sparse matrix, which is not supported: make it dense first"
_MASKED = "a masked array, which is not supported: fill it first"
_UNITS = "an array with units, which the product would lose: convert it, and pass its bare values"


class Container(enum.Enum):
    """What `numpy.asarray` would strip of its labels or nulls, or would read from a file."""

    PANDAS = enum.auto()
    POLARS = enum.auto()
    ARROW = enum.auto()
    XARRAY = enum.auto()
    DASK_FRAME = enum.auto()
    STORED = enum.auto()


# By package and class name. Text says why the class is refused.
_CLASSES: dict[tuple[str, str], Library | Container | str] = {
    ("numpy", "ndarray"): Library.NUMPY,
    ("numpy", "generic"): Library.NUMPY,
    ("torch", "Tensor"): Library.TORCH,
    ("torch", "SymInt"): Library.TORCH_OPERATOR,
    ("torch", "SymFloat"): Library.TORCH_OPERATOR,
    ("cupy", "ndarray"): Library.CUPY,
    ("jaxlib", "ArrayImpl"): Library.JAX,
    ("jax", "Tracer"): Library.JAX_TRACER,
    ("numba", "DeviceNDArrayBase"): Library.NUMBA,
    ("dask", "Array"): Library.DASK,
    ("cgemm", "Quantized"): Library.QUANTIZED,
    ("pandas", "NDFrame"): Container.PANDAS,
    ("pandas", "Index"): Container.PANDAS,
    ("pandas", "ExtensionArray"): Container.PANDAS,
    ("polars", "DataFrame"): Container.POLARS,
    ("polars", "Series"): Container.POLARS,
    ("pyarrow", "Table"): Container.ARROW,
    ("pyarrow", "RecordBatch"): Container.ARROW,
    ("pyarrow", "Array"): Container.ARROW,
    ("pyarrow", "ChunkedArray"): Container.ARROW,
    ("xarray", "DataArray"): Container.XARRAY,
    ("xarray", "Variable"): Container.XARRAY,
    ("dask", "DataFrame"): Container.DASK_FRAME,
    ("dask", "Series"): Container.DASK_FRAME,
    ("h5py", "Dataset"): Container.STORED,
    ("h5py", "AbstractView"): Container.STORED,
    ("zarr", "Array"): Container.STORED,
    ("numpy", "MaskedArray"): _MASKED,
    ("astropy", "Masked"): _MASKED,
    ("astropy", "Quantity"): _UNITS,
    ("pint", "Quantity"): _UNITS,
    ("unyt", "unyt_array"): _UNITS,
    ("scipy", "_spbase"): _SPARSE,
    ("cupyx", "spmatrix"): _SPARSE,
    ("sparse", "SparseArray"): _SPARSE,
}


def _look_up(cls: type) -> Library | Container | str:
    keys = ((str(base.__module__).partition(".")[0], base.__name__) for base in cls.__mro__)
    return next((_CLASSES[key] for key in keys if key in _CLASSES), Library.OTHER)


def kind_of(x: Any) -> Library | Container | str:
    return _look_up(type(x))


def library_of(cls: type, name: str) -> Library:
    """The library of the argument `name`, which is an instance of `cls`."""
    found = _look_up(cls)
    if isinstance(found, Container):
        return Library.CONTAINER
    if isinstance(found, str):
        raise TypeError(f"{name} is {found}")
    package = {Library.TORCH: "torch", Library.JAX: "jax", Library.JAX_TRACER: "jax"}.get(found)
    if package and (reason := refusal(package)):
        raise ImportError(reason)
    if found is Library.TORCH:
        import torch

        if cls.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:  # type: ignore[attr-defined]
            return Library.TORCH_OPERATOR
    return found
