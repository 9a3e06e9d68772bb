"""Reductions of Dask arrays: each block reduces its own part of a line, and a tree merges the parts in order.

A merge is one more reduction by `gemm`, of the parts' values side by side. So ties, NaN and long sums follow
the same code as within a block.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import dask.array as da
import numpy as np

from .._call.shapes import Index, Shape
from .._epilogue.ending import Ending, Fold, Gives, Result
from .._epilogue.functions import logsumexp, reduce_array, topk
from .._epilogue.program import TYPE_NAMES
from .._epilogue.tracing import Recording

# The types that hold a block's values without rounding them.
_WIDEST = {"float32": "float64", "complex64": "complex128"}


class Kept(NamedTuple):
    """What one result needs of a stretch of each line, along a last axis. Only a choice has indices."""

    values: Any
    indices: Any = None


@dataclass(frozen=True)
class Part:
    length: int  # The elements of a line that it stands for.
    kept: tuple[Kept, ...]  # For each result.


def _has_indices(result: Result) -> bool:
    return result.fold >= Fold.LARGEST and result.gives is not Gives.TRUTH


def _for_block(result: Result, value_type: int, axis: int, length: int) -> list[Result]:
    """The results of a block from which this one can be merged."""
    own = result._replace(takes_out_dtype=False, keeps_axes=True, axis=(axis,))
    if result.gives is Gives.TRUTH:
        return [own]
    name = TYPE_NAMES[value_type]
    values = own._replace(gives=Gives.VALUE, type=TYPE_NAMES.index(_WIDEST.get(name, name)))
    if not _has_indices(result):
        return [values]
    values = values._replace(chosen=min(result.chosen, length), type=value_type)
    return [values, values._replace(gives=Gives.INDEX, type=TYPE_NAMES.index("int64"))]


def reduce_block(
    multiply: Callable[..., Any],
    recording: Recording,
    ending: Ending,
    axis: int,
    shape_of: Callable[..., Shape],
    *blocks: Any,
) -> Part:
    """`axis` counts from the end."""
    shape = shape_of(*blocks)
    length = shape[axis]
    groups = [_for_block(x, recording.type_at(x.position), axis, length) for x in ending.results]
    # An empty stretch has nothing to choose from.
    asked = list(dict.fromkeys(x for group in groups for x in group if x.chosen))
    found = multiply(*blocks, epilogue=recording.with_ending(asked)) if asked else ()
    arrays = {x: np.moveaxis(array, axis, -1) for x, array in zip(asked, found, strict=True)}

    def take(x: Result) -> Any:
        return arrays[x] if x.chosen else np.empty((*np.delete(shape, axis), 0), TYPE_NAMES[x.type])

    return Part(length, tuple(Kept(*map(take, group)) for group in groups))


def _choose(result: Result, k: int, x: Any) -> tuple[Any, Any]:
    if result.fold is Fold.MINIMUM:
        return x.min(-1, keepdims=True), x.argmin(-1, keepdims=True)
    return topk(x, k, largest=result.fold is Fold.LARGEST)


def _fold(result: Result, x: Any) -> Any:
    if result.gives is Gives.TRUTH:
        return (x.any if result.fold is Fold.LARGEST else x.all)(-1, keepdims=True)
    return x.sum(-1, keepdims=True) if result.fold is Fold.SUM else logsumexp(x, keepdims=True)


def _reduce(function: Callable[[Any], Any], x: Any, out_dtype: Any = None) -> Any:
    return reduce_array(
        function, x, out_dtype=out_dtype or x.dtype, device="cpu" if isinstance(x, np.ndarray) else None
    )


def _merge_kept(result: Result, kept: Kept) -> Kept:
    """Of equal values, those with lower indices must come first."""
    if not _has_indices(result):
        return Kept(_reduce(functools.partial(_fold, result), kept.values))
    k = min(result.chosen, kept.values.shape[-1])
    if k == 0:
        return kept
    values, places = _reduce(functools.partial(_choose, result, k), kept.values)
    return Kept(values, np.take_along_axis(kept.indices, places, -1))


def _side_by_side(arrays: list[Any]) -> Any:
    return np.concatenate([x for x in arrays if x.shape[-1]] or arrays, -1)


def _merge(ending: Ending, parts: Part | list[Part], **_: Any) -> Part:
    """Of neighbouring stretches."""
    if isinstance(parts, Part):
        return parts
    starts = np.cumsum([0, *(part.length for part in parts)]).tolist()

    def merged(number: int, result: Result) -> Kept:
        own = [part.kept[number] for part in parts]
        indices = [x.indices + start for x, start in zip(own, starts, strict=False) if _has_indices(result)]
        return _merge_kept(
            result, Kept(_side_by_side([x.values for x in own]), _side_by_side(indices) if indices else None)
        )

    return Part(starts[-1], tuple(merged(*pair) for pair in enumerate(ending.results)))


def _merge_rows(ending: Ending, part: Part) -> Part:
    """For a reduction along both axes, once each row is done. Indices then count along the flattened rows."""
    rows = part.kept[0].values.shape[-2]

    def merged(result: Result, kept: Kept) -> Kept:
        flat = (*kept.values.shape[:-2], rows * kept.values.shape[-1])
        if not _has_indices(result):
            return _merge_kept(result, Kept(kept.values.reshape(flat)))
        starts = np.arange(rows, like=kept.indices)[:, None] * part.length
        return _merge_kept(result, Kept(kept.values.reshape(flat), (kept.indices + starts).reshape(flat)))

    return Part(rows * part.length, tuple(map(merged, ending.results, part.kept)))


def _conclude(ending: Ending, number: int, axes: Index, dtype: str, part: Any) -> Any:
    while isinstance(part, list):  # As Dask hands over the one block of an axis that is dropped.
        (part,) = part
    ending.check_lengths([part.length])
    result, kept = ending.results[number], part.kept[number]
    array = kept.indices
    if result.gives is Gives.MEAN:
        array = _reduce(lambda x: x / part.length, kept.values, dtype)
    elif result.gives is not Gives.INDEX:
        array = _reduce(lambda x: x, kept.values, dtype)
    if not result.keeps_axes:
        return array[..., 0]
    return array[..., None] if len(axes) == 2 else np.moveaxis(array, -1, axes[0])


def merge_parts(parts: Any, ending: Ending, axes: Index, dtypes: Sequence[str], like: Any) -> Any:
    """`parts` has a Part for each block of the product, along the last of `axes`, which are negative."""
    index, merge = tuple(range(parts.ndim)), functools.partial(_merge, ending)
    settings = {"align_arrays": False, "dtype": parts.dtype, "meta": parts._meta}
    for axis in reversed(axes):
        if axis != axes[-1]:
            parts = da.blockwise(functools.partial(_merge_rows, ending), index, parts, index, **settings)
        parts = da.reduction(
            parts,
            merge,
            merge,
            axis,
            keepdims=True,
            dtype=parts.dtype,
            concatenate=False,
            meta=parts._meta,
            name="merge",
        )

    def conclude(number: int, result: Result) -> Any:
        reduced = [index[axis] for axis in axes]
        own = tuple(axis for axis in index if result.keeps_axes or axis not in reduced)
        return da.blockwise(
            functools.partial(_conclude, ending, number, axes, dtypes[number]),
            own,
            parts,
            index,
            adjust_chunks={axis: (result.chosen,) for axis in reduced if axis in own},
            meta=np.empty_like(like, dtypes[number], shape=(0,) * len(own)),
            dtype=dtypes[number],
            align_arrays=False,
            token="gemm",
        )

    return ending.assemble([conclude(*pair) for pair in enumerate(ending.results)])
