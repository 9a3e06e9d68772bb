"""The reductions that NumPy lacks, for epilogues and for arrays."""

from collections.abc import Callable
from typing import Any

import _cgemm
import numpy as np

from .._call.arguments import view_of
from .._libraries.classes import Library, kind_of
from .reductions import Reduced
from .stand_in import Traced


def _read(d: Any) -> Any:
    """As gemm reads an operand, since `numpy.asarray` would drop a mask, a null or a unit."""
    return view_of(d.compute() if kind_of(d) is Library.DASK else d, "d").numpy()


def reduce_array(function: Callable[[Any], Any], x: Any, **options: Any) -> Any:
    """Runs an epilogue on `x` itself, beside a product of no terms."""
    a, b = np.empty((*x.shape[:-1], 0), x.dtype), np.empty((0, x.shape[-1]), x.dtype)
    return _cgemm.gemm(a, b, epilogue=lambda _, x: function(x), epilogue_args=(x,), **options)


def logsumexp(d: Any, axis: int | tuple[int, ...] | None = -1, keepdims: bool = False) -> Any:
    """`log(sum(exp(d), axis))`, which never overflows.

    `d` is a value in an epilogue, of which this must be the last step, or a NumPy array.

    >>> import cgemm
    >>> cgemm.gemm([[1000.0]], [[1.0, 1.0]], epilogue=cgemm.logsumexp)
    array([1000.69314718])
    """
    if isinstance(d, Traced | Reduced):
        return d._reduce("logsumexp", axis, keepdims)
    x = _read(d)
    axes = tuple(range(x.ndim)) if axis is None else np.lib.array_utils.normalize_axis_tuple(axis, x.ndim)
    kept = x.ndim - len(axes)
    x = np.moveaxis(x, axes, range(kept, x.ndim))
    lines = x.reshape(*x.shape[:kept], np.prod(x.shape[kept:], dtype=int))
    result = reduce_array(logsumexp, lines, device="cpu")
    return np.expand_dims(result, axes) if keepdims else result


def topk(d: Any, k: int, axis: int = -1, largest: bool = True) -> tuple[Any, Any]:
    """The `k` largest or smallest values along an axis, best first, and their indices.

    `d` is a value in an epilogue, of which this must be the last step, or a NumPy array. Ties go to the
    lowest index, and NaN is the largest value.

    >>> import cgemm
    >>> cgemm.gemm([[2.0]], [[3.0, 1.0, 4.0]], epilogue=lambda d: cgemm.topk(d, 2))
    (array([[8., 6.]]), array([[2, 0]]))
    """
    if isinstance(d, Traced | Reduced):
        values, indices = d._reduce("topk", axis, True, k, largest)
        return values, indices
    lines = np.moveaxis(_read(d), axis, -1)
    values, indices = reduce_array(
        lambda x: topk(x, k, -1, largest), lines, out_dtype=lines.dtype.newbyteorder("="), device="cpu"
    )
    return np.moveaxis(values, -1, axis), np.moveaxis(indices, -1, axis)
