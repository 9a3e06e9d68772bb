"""The reductions that an epilogue ends in, as csrc/core/reduction.h takes them. Plain, hashable data."""

import math
from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple

from numpy.lib.array_utils import normalize_axis_tuple

MOST_REDUCTIONS = 4


class Fold(IntEnum):
    """As in csrc/core/partial.h. The last three choose among the elements."""

    SUM = 0
    LOGSUMEXP = 1
    LARGEST = 2  # NaN is the largest value.
    SMALLEST = 3  # The same, so it is chosen last.
    MINIMUM = 4  # The smallest, but NaN first.


class Gives(IntEnum):
    """What a result takes from its fold."""

    VALUE = 0
    INDEX = 1
    MEAN = 2
    TRUTH = 3


class Result(NamedTuple):
    fold: Fold
    position: int  # Of the instruction whose values are folded.
    chosen: int  # topk's k, and otherwise 1.
    gives: Gives
    type: int  # An ElementType.
    takes_out_dtype: bool  # Indices, counts and truths do not.
    keeps_axes: bool
    axis: tuple[int, ...] | None  # As the function gave it, since it is traced without shapes.


class Ending(NamedTuple):
    results: tuple[Result, ...]
    structure: Any  # What the function returned: a result's number, or a tuple of structures.

    def axes(self, rank: int, matrix_axes: int) -> tuple[int, ...]:
        """The reduced axes, counted from the end, of a product whose last `matrix_axes` come from M and N."""
        found = {
            tuple(sorted(range(rank) if x.axis is None else normalize_axis_tuple(x.axis, rank)))
            for x in self.results
        }
        if len(found) > 1:
            listed = " and ".join(map(str, sorted(found)))
            raise TypeError(f"epilogue's reductions must share their axis, but run along {listed}")
        (axes,) = found
        if axes and axes[0] < rank - matrix_axes:
            raise TypeError(
                f"epilogue reduces along axis {axes[0]} of {rank}, which is a batch axis: reduce along the "
                "rows or columns, and then reduce the result"
            )
        return tuple(axis - rank for axis in axes)

    def check_lengths(self, sizes: Sequence[float]) -> None:
        """As gemm would, where the sizes of the reduced axes are known."""
        length = math.prod(sizes)
        for result in self.results:
            if result.fold < Fold.LARGEST or result.gives is Gives.TRUTH or not result.chosen > length:
                continue
            if length == 0:
                raise ValueError("epilogue takes a minimum, maximum or topk of an empty axis")
            raise ValueError(f"topk's k is {result.chosen}, but the axis has {length} elements")

    def assemble(self, arrays: Sequence[Any]) -> Any:
        """What `gemm` returns, from one array for each result."""
        return _fill(self.structure, arrays)


def _fill(structure: Any, arrays: Sequence[Any]) -> Any:
    """As a closure it would be a cycle, and hold the arrays until the next garbage collection."""
    return tuple(_fill(x, arrays) for x in structure) if isinstance(structure, tuple) else arrays[structure]
