"""Products of Dask arrays: a lazy array whose blocks call `gemm`."""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import _cgemm
import dask.array as da
import numpy as np

from ._epilogue.tracing import Recording

# An array's axes, as `blockwise` names them: the result's by their positions, and K.
Index = tuple[int, ...]
DEPTH = -1


def gemm(
    a: Any,
    b: Any,
    alpha: Any = None,
    beta: Any = None,
    c: Any = None,
    *,
    out_dtype: Any = None,
    epilogue: Any = None,
    epilogue_args: Sequence[Any] = (),
    **options: Any,
) -> Any:
    """`cgemm.gemm` for calls that hold a Dask array."""
    for name in "out", "stream", "progress":
        given = options.pop(name, None)
        if given is not None and given is not False:
            raise TypeError(f"{name} does not apply to Dask arrays, whose product is lazy and run by Dask")
    named = {"a": a, "b": b, "alpha": alpha, "beta": beta, "c": c}
    named |= {f"epilogue_args[{i}]": x for i, x in enumerate(epilogue_args or ())}
    named = {name: _readable(x, name) for name, x in named.items()}
    indices, result_index = _name_axes(named)

    # The epilogue is traced now, while its numbers are those of this call, and workers repeat the trace.
    recording = None if epilogue is None else Recording(epilogue)
    finishing = {"out_dtype": out_dtype, "epilogue": recording}
    specimens = [np.zeros((), x.dtype) if hasattr(x, "dtype") else x for x in named.values()]
    sum_type, result_type = _cgemm._types(*specimens[:5], epilogue_args=specimens[5:], **finishing)
    if recording:
        del recording.function

    operands = _chunk_alike(list(zip(named.values(), indices, strict=True)))
    (a, _), (b, b_index), *addends = operands
    blocks = [x._meta for x, index in operands if index is not None]
    like = next((block for block in blocks if not isinstance(block, np.ndarray | np.generic)), np.empty(0))

    def blockwise(
        function: Callable[..., Any], index: Index, inputs: Any, dtype: Any, **settings: Any
    ) -> Any:
        meta = np.empty_like(like, dtype, shape=(0,) * len(index))
        flat = [item for pair in inputs for item in pair]
        return da.blockwise(function, index, *flat, meta=meta, dtype=dtype, token="gemm", **settings)

    if a.numblocks[-1] == b.numblocks[b_index.index(DEPTH)] == 1:
        whole = partial(_multiply, **finishing, **options)
        return blockwise(whole, result_index, operands, result_type, concatenate=True)

    part = partial(_multiply_part, out_dtype=sum_type, **options)
    parts = blockwise(part, (DEPTH, *result_index), operands[:2], sum_type, adjust_chunks={DEPTH: 1})
    sums = parts.sum(axis=0, dtype=sum_type)
    placing = {name: options.get(name) for name in ("device", "memory_limit")}
    finish = partial(_finish, (a.dtype, b.dtype), **finishing, **placing)
    return blockwise(finish, result_index, [(sums, result_index), *addends], result_type)


def _multiply(*operands: Any, **options: Any) -> Any:
    return _cgemm.gemm(*operands[:5], epilogue_args=operands[5:], **options)


def _multiply_part(a: Any, b: Any, **options: Any) -> Any:
    return _cgemm.gemm(a, b, **options)[None]


def _finish(types: tuple[Any, Any], sums: Any, *addends: Any, **options: Any) -> Any:
    return _cgemm._finish(sums, *types, *addends[:3], epilogue_args=addends[3:], **options)


def _readable(x: Any, name: str) -> Any:
    """A Dask or NumPy array. Python numbers stay as they are, since they have a kind but no width."""
    if isinstance(x, da.Array):
        try:
            _cgemm.TensorView(x._meta)  # Refuses masked, sparse and object blocks, which it calls x.
        except TypeError as error:
            raise TypeError(name + str(error).removeprefix("x")) from None
        # Dask takes an axis of size 1 for one that broadcasts, and would repeat it for each empty chunk.
        return x.rechunk({axis: -1 for axis, size in enumerate(x.shape) if size == 1 < x.numblocks[axis]})
    if name not in ("a", "b") and (x is None or type(x) in (bool, int, float, complex)):
        return x
    if getattr(x, "requires_grad", False):
        raise TypeError(f"{name} requires a gradient, which a Dask array cannot carry: detach it")
    return _cgemm.TensorView(x).numpy()


def _agree(size: float, other: float) -> bool:
    """Dask marks an unknown size with NaN."""
    return size == other or math.isnan(size) or math.isnan(other)


def _name_axes(named: dict[str, Any]) -> tuple[list[Any], Index]:
    """Checks the shapes, and returns each operand's index, or None for a number, and the result's."""
    (_, a), (_, b), *addends = named.items()
    batches = list(itertools.zip_longest(a.shape[-3::-1], b.shape[-3::-1], fillvalue=1))[::-1]
    if not (
        a.ndim
        and b.ndim
        and _agree(a.shape[-1], b.shape[-min(2, b.ndim)])
        and all(1 in pair or _agree(*pair) for pair in batches)
    ):
        raise ValueError(f"a of shape {a.shape} cannot be multiplied by b of shape {b.shape}")
    rows, columns = a.shape[-2:-1], b.shape[-1:] if b.ndim > 1 else ()
    shape = (*(other if size == 1 else size for size, other in batches), *rows, *columns)
    axes, rank = tuple(range(len(shape))), len(batches)
    indices: list[Any] = [
        (*axes[rank - len(a.shape[:-2]) : rank + len(rows)], DEPTH),
        (*axes[rank - len(b.shape[:-2]) : rank], DEPTH, *axes[rank + len(rows) :]),
    ]
    for name, x in addends:
        own = getattr(x, "shape", ())
        if name in ("alpha", "beta") and own:
            raise ValueError(f"{name} must be a number or a 0-d array, but has shape {own}")
        pairs = zip(own[::-1], shape[::-1], strict=False)
        if len(own) > len(shape) or not all(size == 1 or _agree(size, other) for size, other in pairs):
            raise ValueError(f"{name} of shape {own} does not broadcast to the result's shape, {shape}")
        indices.append(axes[len(axes) - len(own) :] if hasattr(x, "shape") else None)
    return indices, axes


def _chunk_alike(operands: list[tuple[Any, Any]]) -> list[tuple[Any, Any]]:
    """Cuts NumPy arrays where the Dask arrays that they meet are cut."""
    cuts = {
        (axis, size): chunks
        for x, index in operands
        if isinstance(x, da.Array)
        for axis, size, chunks in zip(index, x.shape, x.chunks, strict=True)
    }

    def cut(x: Any, index: Index) -> Any:
        chunks = [cuts.get(key, "auto" if x.size else -1) for key in zip(index, x.shape, strict=True)]
        return da.from_array(x, tuple(chunks))

    return [
        (x if index is None or isinstance(x, da.Array) else cut(x, index), index) for x, index in operands
    ]
