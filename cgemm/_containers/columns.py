"""Frames and columns as NumPy arrays, in the type that their columns promote to.

The libraries' own conversions give objects for mixed columns, and NaN for a null.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

_NUMBERS = int, float, complex, np.bool_, np.integer, np.inexact


def _is_numeric(dtype: Any) -> bool:
    return dtype.kind in "biufc" or dtype.type.__module__ == "ml_dtypes"


def _not_numbers(name: str, kind: Any) -> TypeError:
    return TypeError(
        f"{name} holds {kind}, which is not supported: drop it, or convert it to a type of number"
    )


def _refuse_missing(missing: Any, name: str) -> None:
    if len(rows := np.nonzero(np.asarray(missing))[0]):
        raise ValueError(f"{name} has a missing value at position {rows[0]}: fill it or drop it")


def _stack(
    columns: Iterable[tuple[Any, Any]], rows: int, convert: Callable[[Any, str], Any], name: str
) -> Any:
    arrays = [convert(column, f"column {label!r} of {name}") for label, column in columns]
    if not arrays:
        return np.empty((rows, 0))
    # Each column stays contiguous, and one that holds a vector in each row gives several.
    lines = [np.atleast_2d(array.T) for array in arrays]
    return np.concatenate(lines, dtype=np.result_type(*{array.dtype for array in arrays})).T


def pandas_numbers(x: Any, name: str) -> Any:
    if x.ndim == 1:
        return _pandas_column(x, name)
    dtypes = set(x.dtypes)
    if dtypes and all(isinstance(dtype, np.dtype) for dtype in dtypes):
        if all(map(_is_numeric, dtypes)):
            return x.to_numpy(np.result_type(*dtypes))
        # The transpose of mixed columns is all objects, in too many columns to take one by one.
        if dtypes == {np.dtype(object)} and (numbers := _unbox(x.to_numpy())) is not None:
            return numbers
    return _stack(x.items(), len(x), _pandas_column, name)


def _unbox(objects: Any) -> Any:
    """The numbers in an array of objects, or None if there is anything else."""
    items = objects.ravel().tolist()
    if not all(issubclass(kind, _NUMBERS) for kind in set(map(type, items))):
        return None
    numbers = np.array(items).reshape(objects.shape)
    return numbers if _is_numeric(numbers.dtype) else None


def _pandas_column(column: Any, name: str) -> Any:
    import pandas as pd

    dtype = column.dtype
    if isinstance(dtype, pd.ArrowDtype):
        return _arrow_column(getattr(column, "array", column).__arrow_array__(), name)
    if isinstance(dtype, pd.CategoricalDtype):
        categories = _pandas_column(dtype.categories, name)
        _refuse_missing(column.isna(), name)
        return categories[getattr(column, "array", column).codes]
    # In these, as in NumPy, NaN is a value.
    if isinstance(dtype, np.dtype | pd.SparseDtype) or isinstance(column, pd.arrays.NumpyExtensionArray):
        values = np.asarray(column)
        if _is_numeric(values.dtype):
            return values
        if values.dtype == object:
            if (numbers := _unbox(values)) is not None:
                return numbers
            others = [x for x in values if not isinstance(x, _NUMBERS) and x is not None and x is not pd.NA]
            if not others:
                _refuse_missing(pd.isna(values), name)
            raise _not_numbers(
                name, type(others[0]).__name__ if others else "an integer of more than 64 bits"
            )
    elif _is_numeric(dtype) and hasattr(dtype, "numpy_dtype") and not hasattr(dtype, "units"):
        _refuse_missing(column.isna(), name)
        return column.to_numpy(dtype.numpy_dtype)
    raise _not_numbers(name, dtype)


def arrow_numbers(x: Any, name: str) -> Any:
    if hasattr(x, "columns"):
        return _stack(zip(x.column_names, x.columns, strict=True), len(x), _arrow_column, name)
    return _arrow_column(x, name)


def _arrow_column(column: Any, name: str) -> Any:
    from pyarrow import types

    if types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    kind = column.type
    if not (
        types.is_boolean(kind) or types.is_integer(kind) or types.is_floating(kind) or types.is_null(kind)
    ):
        raise _not_numbers(name, kind)
    if column.null_count:
        _refuse_missing(column.is_null(), name)
    return np.asarray(column)


def polars_numbers(x: Any, name: str) -> Any:
    if hasattr(x, "columns"):
        return _stack(x.to_dict().items(), len(x), _polars_column, name)
    return _polars_column(x, name)


def _polars_column(column: Any, name: str) -> Any:
    import polars as pl

    dtype = column.dtype
    if column.null_count() and (dtype.is_numeric() or dtype.is_nested() or dtype in (pl.Boolean, pl.Null)):
        _refuse_missing(column.is_null(), name)
    if dtype == pl.Struct:
        return polars_numbers(column.struct.unnest(), name)
    if dtype == pl.Array:
        return _polars_column(column.reshape((-1,)), name).reshape(len(column), *dtype.shape)
    if not (dtype == pl.Boolean or dtype.is_float() or dtype.is_integer()) or str(dtype).endswith("128"):
        raise _not_numbers(name, dtype)
    return column.to_numpy()
