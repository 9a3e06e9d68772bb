"""With Dask arrays: a `Quantized` is expanded a chunk at a time, and each group is a product of its own."""

import itertools
import math
from functools import partial
from typing import Any

import _cgemm
import dask.array as da
import numpy as np

from .._call.arguments import call_with
from .._dask import call
from .._epilogue.tracing import Recording
from .._libraries.stored import Stored
from .._quantized.array import Quantized
from .._quantized.parts import on_host
from .shapes import check_grouped_ending, map_results, name_grouped_axes, shape_of, type_beside

_CHUNK_ELEMENTS = 1 << 24


def gemm(named: dict[str, Any], sizes: Any, options: dict[str, Any]) -> Any:
    named = {name: x if isinstance(x, Quantized) else call.readable(x, name) for name, x in named.items()}
    a, b = named["a"], named["b"]
    named |= {
        name: _expanded(x, other) for name, x, other in [("a", a, b), ("b", b, a)] if isinstance(x, Quantized)
    }
    if sizes is None:
        return call_with(call.gemm, *named.values(), **options)
    sizes = on_host(sizes.compute() if isinstance(sizes, da.Array) else sizes, "group_sizes")
    return _multiply_groups({name: _as_dask(x) for name, x in named.items()}, sizes, options)


def _as_dask(x: Any) -> Any:
    if isinstance(x, Stored):
        return da.from_array(x, name=False, meta=np.empty((0,) * x.ndim, x.dtype))
    return da.from_array(x) if isinstance(x, np.ndarray) else x


def _dequantize(*arrays: Any, wanted: Any, **settings: Any) -> Any:
    return Quantized(*arrays, **settings).dequantize(wanted)


def _expanded(x: Quantized, other: Any) -> Any:
    """In chunks of whole rows of blocks, or of several small matrices."""
    dtype = np.dtype(type_beside(other))
    stored = x._with(axes=tuple(range(x.ndim)))
    rows, columns = stored.shape[-2:]
    height = min(stored.block[0], max(rows, 1))
    blocks = max(_CHUNK_ELEMENTS // max(height * columns, 1), 1)
    values, *factors = (
        p if isinstance(p, np.ndarray) else on_host(p, "x") for p in stored.arrays() if p is not None
    )
    stacked = [
        max(_CHUNK_ELEMENTS // max(math.prod(stored.shape[i + 1 :]), 1), 1) for i in range(stored.ndim - 2)
    ]
    arrays = [da.from_array(values, (*stacked, blocks * height, -1))]
    arrays += [da.from_array(factor, (*stacked, blocks, -1)) for factor in factors]
    order = None if x.order is None else on_host(x.order, "order")
    expand = partial(_dequantize, wanted=dtype, format=x.format, block=stored.block, order=order)
    meta, chunks = np.empty((0,) * x.ndim, dtype), (*arrays[0].chunks[:-1], (columns,))
    return da.map_blocks(expand, *arrays, chunks=chunks, meta=meta, token="dequantize").transpose(
        x._parts.axes
    )


def _multiply_groups(named: dict[str, Any], sizes: Any, options: dict[str, Any]) -> Any:
    shapes = {name: shape_of(x) for name, x in named.items()}
    if any(math.isnan(size) for shape in shapes.values() for size in shape):
        raise ValueError(
            "group_sizes needs Dask arrays whose sizes are known: call compute_chunk_sizes() first"
        )
    _, shape = name_grouped_axes(shapes, sizes)
    if not len(sizes):
        raise ValueError("group_sizes is empty, but a product of Dask arrays needs at least one group")
    a, b, *addends = named.values()
    if b.ndim == 3 and callable(options.get("epilogue")):
        recording = Recording(options["epilogue"])
        specimens = (np.zeros((), x.dtype) if hasattr(x, "dtype") else x for x in named.values())
        call_with(_cgemm._types, *specimens, epilogue=recording, out_dtype=options.get("out_dtype"))
        check_grouped_ending(recording.ending)

    def share(x: Any, group: int, span: slice) -> Any:
        if len(shape_of(x)) == 3:
            return x[group if len(x) > 1 else 0]
        return x[span] if b.ndim == 3 and len(shape_of(x)) == 2 and len(x) > 1 else x

    ends = list(itertools.accumulate(map(int, sizes), initial=0))
    products = []
    for group, span in enumerate(itertools.starmap(slice, itertools.pairwise(ends))):
        # A group of the depth keeps its axis, so that a reduction counts axes as in the whole result.
        factors = (a[span], b[group]) if b.ndim == 3 else (a[None, :, span], b[span])
        products.append(call_with(call.gemm, *factors, *(share(x, group, span) for x in addends), **options))

    def join(*parts: Any) -> Any:
        if b.ndim == 2:
            return da.concatenate(parts)
        return da.concatenate(
            [*parts, da.zeros_like(parts[0], shape=(shape[0] - ends[-1], *parts[0].shape[1:]))]
        )

    return map_results(join, *products)
