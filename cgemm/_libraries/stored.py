"""Arrays whose shape and type are known, and whose values are costly to get."""

import math
import mmap
from typing import Any

import numpy as np

from .._call.arguments import view_of
from .classes import Library, kind_of


class Stored:
    """An array of h5py's or zarr's, or one that xarray keeps in a file or in Dask."""

    def __init__(self, source: Any, name: str) -> None:
        if source.shape is None:
            raise ValueError(f"{name} is an empty dataset, which has no shape")
        self.source, self.name = source, name
        self.shape, self.ndim, self.dtype = tuple(source.shape), len(source.shape), source.dtype
        self.is_dask = kind_of(source) is Library.DASK
        view_of(source._meta if self.is_dask else np.empty(0, self.dtype), name)  # Refuses what is no number.
        # Dask cuts along the file's own chunks where it is free to.
        self.chunks = getattr(source, "chunks", None)

    def read(self) -> Any:
        return np.asarray(self.source)

    def placeholder(self) -> Any:
        """An array laid out as `read` would give it. It takes addresses, and no memory."""
        if not self.ndim:
            return np.ones((), self.dtype)  # An alpha or beta of 0 would change the plan.
        size = math.prod(self.shape) * self.dtype.itemsize
        try:
            zeros = mmap.mmap(-1, max(size, 1), mmap.MAP_PRIVATE, mmap.PROT_READ)
        except (OSError, OverflowError):
            raise MemoryError(f"{self.name}, of shape {self.shape}, is too large to read: use Dask") from None
        return np.ndarray(self.shape, self.dtype, zeros)

    def __getitem__(self, key: Any) -> Any:
        return np.asarray(self.source[key])

    def __reduce__(self) -> Any:
        """An open HDF5 file cannot be sent to another process, so a worker there is sent the values."""
        if type(self.source).__module__.startswith("h5py."):
            return np.asarray, (self.read(),)
        return Stored, (self.source, self.name)
