"""The array that a container holds."""

from typing import Any

import numpy as np

from .._libraries.classes import Container, Library, kind_of
from .._libraries.stored import Stored
from .columns import arrow_numbers, pandas_numbers, polars_numbers


def holds_container(x: Any) -> bool:
    return any(map(holds_container, x)) if isinstance(x, list | tuple) else isinstance(kind_of(x), Container)


def open_container(x: Any, name: str) -> Any:
    """An array, which is a `Stored` if it has yet to be read. What is no container stays as it is."""
    match kind_of(x):
        case Container.PANDAS:
            return pandas_numbers(x, name)
        case Container.DASK_FRAME:
            return pandas_numbers(x.compute(), name)
        case Container.POLARS:
            return polars_numbers(x, name)
        case Container.ARROW:
            return arrow_numbers(x, name)
        case Container.STORED:
            return Stored(x, name)
        case Container.XARRAY:
            variable = getattr(x, "variable", x)
            held = variable._data  # The public `data` would read a file.
            if kind_of(held) is Library.DASK:
                return Stored(held, name)
            if hasattr(held, "__array_function__") or hasattr(held, "__array_namespace__"):
                return open_container(variable.data, name)
            return Stored(variable, name)
    if holds_container(x):
        items = [contents_of(item, f"{name}[{i}]") for i, item in enumerate(x)]
        try:
            return np.array(items)
        except ValueError as error:
            raise ValueError(f"{name} cannot be read as an array: {error}") from None
    return x


def contents_of(x: Any, name: str) -> Any:
    opened = open_container(x, name)
    if isinstance(refusal := kind_of(opened), str):
        raise TypeError(f"{name} is {refusal}")
    return opened.read() if isinstance(opened, Stored) else opened
