"""Products of Dask arrays: a lazy array whose blocks call `gemm`."""

import itertools
import math
from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import Any

import _cgemm
import dask.array as da
import numpy as np

from .._call.arguments import call_with, take_operands, view_of
from .._call.shapes import DEPTH, Index, Shape, name_axes, product_shape
from .._epilogue.tracing import Recording
from .._libraries.stored import Stored
from .reductions import merge_parts, reduce_block

# Arrays with their indices, and numbers with None.
Operands = list[tuple[Any, Any]]


def gemm(**options: Any) -> Any:
    """`cgemm.gemm` for calls that hold a Dask array."""
    for name in "out", "stream", "progress":
        given = options.pop(name, None)
        if given is not None and given is not False:
            raise TypeError(f"{name} does not apply to Dask arrays, whose product is lazy and run by Dask")
    named = {name: readable(x, name) for name, x in take_operands(options).items()}
    indices, shape = name_axes({name: getattr(x, "shape", ()) for name, x in named.items()})
    result_index = tuple(range(len(shape)))

    # The epilogue is traced now, while its numbers are those of this call, and workers repeat the trace.
    recording = Recording(options.pop("epilogue")) if "epilogue" in options else None
    finishing = {"out_dtype": options.pop("out_dtype", None), "epilogue": recording}
    specimens = [np.zeros((), x.dtype) if hasattr(x, "dtype") else x for x in named.values()]
    sum_type, *result_types = call_with(_cgemm._types, *specimens, **finishing)
    if recording:
        del recording.function
    ending = recording.ending if recording else None
    axes = ending.axes(len(shape), sum(len(indices[name]) > 1 for name in "ab")) if ending else ()
    if ending:
        ending.check_lengths([shape[axis] for axis in axes])

    operands: Operands = [(x, indices[name] if hasattr(x, "shape") else None) for name, x in named.items()]
    operands = _chunk_alike(_wrap(operands), shape)
    (a, _), (b, b_index), *addends = operands
    blocks = [x._meta for x, index in operands if index is not None]
    like = next((block for block in blocks if not isinstance(block, np.ndarray | np.generic)), np.empty(0))

    chunks: dict[int, Any] = {DEPTH: 1}
    for axis in result_index:
        chunks[axis] = next((own for _, _, own in _along(axis, operands[:2]) if own != (1,)), (1,))

    def blockwise(
        function: Callable[..., Any], index: Index, inputs: Operands, dtype: Any, **settings: Any
    ) -> Any:
        if groups := _unknown_groups(inputs):
            function = partial(_check_blocks, function, groups)
        return da.blockwise(
            function,
            index,
            *(item for pair in inputs for item in pair),
            meta=np.empty_like(like, dtype, shape=(0,) * len(index)),
            dtype=dtype,
            token="gemm",
            align_arrays=False,
            adjust_chunks={axis: chunks[axis] for axis in index},
            **settings,
        )

    def conclude(
        function: Callable[..., Any], inputs: Operands, shape_of: Callable[..., Shape], **settings: Any
    ) -> Any:
        """`function` makes a block of the result, whose shape `shape_of` finds from the same inputs."""
        if not (recording and ending):
            return blockwise(function, result_index, inputs, result_types[0], **settings)
        if not axes:  # The product of two vectors is a single block, with nothing to merge.
            flat = partial(function, epilogue=recording.with_ending(ending.results))
            found = blockwise(flat, (), inputs, result_types[0], **settings)
            return ending.assemble(
                [
                    found.map_blocks(itemgetter(i), dtype=x, meta=found._meta.astype(x))
                    for i, x in enumerate(result_types)
                ]
            )
        reduce = partial(reduce_block, function, recording, ending, axes[-1], shape_of)
        return merge_parts(
            blockwise(reduce, result_index, inputs, result_types[0], **settings),
            ending,
            axes,
            result_types,
            like,
        )

    if a.numblocks[-1] == b.numblocks[b_index.index(DEPTH)] == 1:
        whole = partial(call_with, _cgemm.gemm, **finishing, **options)
        return conclude(whole, operands, _shape_of_product, concatenate=True)

    part = partial(_multiply_part, out_dtype=sum_type, **options)
    parts = blockwise(part, (DEPTH, *result_index), operands[:2], sum_type)
    sums = parts.sum(axis=0, dtype=sum_type)
    placing = {name: options.get(name) for name in ("device", "memory_limit")}
    finish = partial(_finish, (a.dtype, b.dtype), **finishing, **placing)
    return conclude(finish, [(sums, result_index), *addends], _shape_of_sums)


def _shape_of_product(a: Any, b: Any, *_: Any) -> Shape:
    return product_shape(a.shape, b.shape)


def _shape_of_sums(sums: Any, *_: Any) -> Shape:
    return tuple(sums.shape)


def _multiply_part(a: Any, b: Any, **options: Any) -> Any:
    return _cgemm.gemm(a, b, **options)[None]


def _finish(types: tuple[Any, Any], sums: Any, *addends: Any, **options: Any) -> Any:
    return call_with(partial(_cgemm._finish, sums), *types, *addends, **options)


def readable(x: Any, name: str) -> Any:
    """A Dask, NumPy or stored array. Python numbers stay as they are, since they have a kind but no width."""
    if isinstance(x, Stored) and x.is_dask:
        x = x.source
    if isinstance(x, da.Array):
        view_of(x._meta, name)  # Refuses masked, sparse and object blocks.
        # An axis of size 1 may broadcast, which Dask does only with one chunk.
        return x.rechunk({axis: -1 for axis, size in enumerate(x.shape) if size == 1 < x.numblocks[axis]})
    if isinstance(x, Stored) or (
        name not in ("a", "b") and (x is None or type(x) in (bool, int, float, complex))
    ):
        return x
    if getattr(x, "requires_grad", False):
        raise TypeError(f"{name} requires a gradient, which a Dask array cannot carry: detach it")
    view = view_of(x, name)
    # Sharing a tensor's memory would make its storage unresizable.
    return view.numpy() if isinstance(x, np.ndarray) or view.device != "cpu" else view.__array__(copy=True)


def _wrap(operands: Operands) -> Operands:
    """Makes Dask arrays of the others, cut where the Dask arrays that they meet are cut."""
    cuts = {
        (axis, size): chunks
        for x, index in operands
        if isinstance(x, da.Array)
        for axis, size, chunks in zip(index, x.shape, x.chunks, strict=True)
    }

    def wrap(x: Any, index: Index) -> Any:
        chunks = tuple(
            cuts.get(key, "auto" if all(x.shape) else -1) for key in zip(index, x.shape, strict=True)
        )
        if isinstance(x, Stored):  # Dask would read it to find its name and its type of block.
            return da.from_array(x, chunks, name=False, meta=np.empty((0,) * x.ndim, x.dtype))
        return da.from_array(x, chunks)

    return [
        (x if index is None or isinstance(x, da.Array) else wrap(x, index), index) for x, index in operands
    ]


def _along(axis: int, operands: Operands) -> list[tuple[int, int, tuple[Any, ...]]]:
    """For each operand that has this axis: its place, the axis's place in it, and its chunks there."""
    return [
        (i, index.index(axis), x.chunks[index.index(axis)])
        for i, (x, index) in enumerate(operands)
        if axis in (index or ())
    ]


def _chunk_alike(operands: Operands, shape: tuple[float, ...]) -> Operands:
    """Cuts the operands so that blocks which meet have the same sizes, as far as those are known."""
    operands = list(operands)
    for axis in DEPTH, *range(len(shape)):
        broadcasts = axis != DEPTH and shape[axis] != 1
        met = [entry for entry in _along(axis, operands) if not (broadcasts and entry[2] == (1,))]
        cuts = [chunks for _, _, chunks in met]
        if all(sum(chunks) > 0 for chunks in cuts):
            ends = sorted({0}.union(*map(itertools.accumulate, cuts)))
            common = tuple(end - begin for begin, end in itertools.pairwise(ends))
            for i, position, _ in met:
                operands[i] = operands[i][0].rechunk({position: common}), operands[i][1]
        # Unknown chunks can be paired only with as many others. Failing that, gemm gets the whole axis.
        elif not all(math.isnan(sum(chunks)) and len(chunks) == len(cuts[0]) for chunks in cuts):
            for i, position, chunks in met:
                if len(chunks) > 1:
                    operands[i] = _join(operands[i][0], position), operands[i][1]
    return operands


def _join(x: Any, position: int) -> Any:
    """`x` with one chunk along an axis, which `rechunk` cannot give where sizes are unknown."""
    index = tuple(range(x.ndim))
    joined = (*index[:position], x.ndim, *index[position + 1 :])
    return da.blockwise(
        lambda block: block,
        joined,
        x,
        index,
        new_axes={x.ndim: x.shape[position]},
        concatenate=True,
        align_arrays=False,
        meta=x._meta,
        token="join",
    )


def _unknown_groups(operands: Operands) -> list[list[tuple[int, int]]]:
    """The operands and their axes that are paired chunk by chunk, with no knowledge of the sizes."""
    axes = sorted({axis for _, index in operands for axis in index or ()})
    groups = [
        [
            (i, position)
            for i, position, chunks in _along(axis, operands)
            if len(chunks) > 1 and math.isnan(sum(chunks))
        ]
        for axis in axes
    ]
    return [group for group in groups if len(group) > 1]


def _check_blocks(function: Callable[..., Any], groups: list[list[tuple[int, int]]], *blocks: Any) -> Any:
    """gemm would broadcast a block of size 1, though it is only a part of its axis."""
    for group in groups:
        sizes = [blocks[i].shape[position] for i, position in group]
        if len(set(sizes)) > 1:
            raise ValueError(
                f"chunks of unknown size turned out not to match, with sizes {sizes} along one axis: if the "
                "whole arrays do match, call compute_chunk_sizes() on them first"
            )
    return function(*blocks)
