"""Differentiates a call that ends in reductions, for any framework, in panels of bounded size.

Within a panel the reductions become an elementwise formula, whose derivatives the framework already has.
"""

import abc
import math
from collections.abc import Callable, Sequence
from typing import Any

from .._epilogue import reducing
from .._epilogue.ending import Fold, Gives
from .._epilogue.formula import Formula

ELEMENTS = 1 << 26  # Of a panel, unless it is one row or column wide.
_WHOLE_TILES = 256

# From a panel's start and width: a piece, or None, of each of some arrays.
Step = Callable[[Any, int], list[Any]]


class Panels(abc.ABC):
    """Cuts the longer of M and N, so that the gradient that must be added up is that of the smaller factor.

    Operands are (a, b, alpha, beta, c, *epilogue_args), and `shape` is their product's.
    """

    def __init__(
        self, operands: Sequence[Any], results: Sequence[Any], epilogue: reducing.Reducing, shape: Any
    ) -> None:
        self._operands, self._results, self._epilogue, self._shape = operands, results, epilogue, tuple(shape)
        self.axis = -1 if shape[-1] >= shape[-2] else -2
        self.length = shape[self.axis]
        width = ELEMENTS // _bound(math.prod(shape[:-2]) * min(shape[-2:]))
        self.width = max(width - width % _WHOLE_TILES if width > _WHOLE_TILES else width, 1)
        self._lines_are_cut = self.axis not in epilogue.axes

    def gradients(self, incoming: Sequence[Any], wanted: Sequence[bool]) -> list[Any]:
        """From a gradient, or None, for each result. Those that are added up are not rounded yet."""
        numbers = tuple(i for i, x in enumerate(incoming) if x is not None and self._epilogue.varies(i))
        if not numbers:
            return [None] * len(wanted)
        formula = reducing.weighted_terms(self._epilogue, numbers, len(wanted) - 5)
        are_cut = [self._is_cut(position) for position in range(len(wanted))]
        types = [
            None if not is_wanted else x.dtype if is_cut else self.working_type(x.dtype)
            for x, is_wanted, is_cut in zip(self._operands, wanted, are_cut, strict=True)
        ]

        def step(start: Any, width: int) -> list[Any]:
            operands = self._panel(start, width)
            for i in numbers:
                operands += self._total(i, start, width), self._weights(i, incoming[i], start, width)
            return self.gradients_of_sum(formula, operands, types + [None] * 2 * len(numbers))[: len(types)]

        return self.gather_pieces(step, are_cut)

    def tangents(self, moved: Sequence[Any]) -> list[Any]:
        """From a tangent, or None, for each operand. They are not rounded yet."""

        def step(start: Any, width: int) -> list[Any]:
            operands, tangents, found = (
                self._panel(start, width),
                self._panel(start, width, moved),
                list[Any](),
            )
            for i in range(len(self._results)):
                if not self._epilogue.varies(i):
                    found.append(None)
                    continue
                formula = reducing.term(self._epilogue, i, len(operands) - 5)
                total = self._total(i, start, width)
                terms = self.tangent_of_elements(formula, [*operands, total], [*tangents, None])
                found.append(self._reduce(i, terms, start, width))
            return found

        return self.gather_pieces(step, [self._lines_are_cut] * len(self._results))

    def _is_cut(self, position: int) -> bool:
        shape = getattr(self._operands[position], "shape", ())
        is_depth = position == (0 if self.axis == -1 else 1)
        return not is_depth and len(shape) >= -self.axis and shape[self.axis] != 1

    def _panel(self, start: Any, width: int, arrays: Sequence[Any] = ()) -> list[Any]:
        return [
            self.cut(x, start, width) if x is not None and self._is_cut(position) else x
            for position, x in enumerate(arrays or self._operands)
        ]

    def _lines(self, x: Any, start: Any, width: int) -> Any:
        """Of an array that is like a result."""
        return self.cut(x, start, width) if self._lines_are_cut else x

    def _witness(self, number: int, start: Any, width: int) -> Any:
        witness = self._epilogue.witness(number)
        return None if witness is None else self._lines(self._results[witness], start, width)

    def _total(self, number: int, start: Any, width: int) -> Any:
        is_logsumexp = self._epilogue.results[number].fold is Fold.LOGSUMEXP
        return self._witness(number, start, width) if is_logsumexp else None

    def _sizes(self, width: int) -> tuple[Any, Any]:
        return (self._shape[-2], width) if self.axis == -1 else (width, self._shape[-1])

    def _chosen(self, number: int, start: Any, width: int) -> tuple[Any, Any]:
        """Where each chosen element is in the panel's flattened matrix, or 0; and whether it is there."""
        index, axes, sizes = self._witness(number, start, width), self._epilogue.axes, self._sizes(width)
        if len(axes) == 2:
            place = [index // self._shape[-1], index % self._shape[-1]]
        elif axes == (-1,):
            place = [self.count_to(sizes[0], index)[:, None] + 0 * index, index]
        else:
            place = [index, self.count_to(sizes[1], index) + 0 * index]
        if not self._lines_are_cut:
            place[self.axis] = place[self.axis] - start
        inside = (place[self.axis] >= 0) & (place[self.axis] < width)
        return _flat(self.only(place[0] * sizes[1] + place[1], inside)), _flat(inside)

    def _weights(self, number: int, gradient: Any, start: Any, width: int) -> Any:
        result = self._epilogue.results[number]
        gradient = self.as_weight(self._lines(gradient, start, width))
        if self._epilogue.steps[result.position].dtype.kind != "c":
            gradient = gradient.real
        if result.fold < Fold.LARGEST:
            return self._averaged(number, gradient)
        (places, inside), sizes = self._chosen(number, start, width), self._sizes(width)
        dense = self.scatter(self.only(_flat(gradient), inside), places, math.prod(sizes))
        return dense.reshape(*dense.shape[:-1], *sizes)

    def _reduce(self, number: int, terms: Any, start: Any, width: int) -> Any:
        if self._epilogue.results[number].fold < Fold.LARGEST:
            return self._averaged(number, terms.sum(self._epilogue.axes, keepdims=True))
        places, inside = self._chosen(number, start, width)
        return self.only(self.take(_flat(terms), places), inside).reshape(
            self._epilogue.shapes(terms.shape)[number]
        )

    def _averaged(self, number: int, x: Any) -> Any:
        is_mean = self._epilogue.results[number].gives is Gives.MEAN
        count = max(math.prod(self._shape[axis] for axis in self._epilogue.axes), 1)
        return x / (1.0 * count) if is_mean else x  # `float` would tie a compiled graph to the count.

    @abc.abstractmethod
    def gather_pieces(self, step: Step, are_cut: Sequence[bool]) -> list[Any]:
        """Runs the step on each panel. Pieces of arrays that are cut go side by side; others are added."""

    @abc.abstractmethod
    def gradients_of_sum(self, formula: Formula, operands: list[Any], types: list[Any]) -> list[Any]:
        """Of the sum of an elementwise call's result, in these types. None is for one that is not wanted."""

    @abc.abstractmethod
    def tangent_of_elements(self, formula: Formula, operands: list[Any], moved: list[Any]) -> Any: ...

    @abc.abstractmethod
    def working_type(self, dtype: Any) -> Any: ...

    @abc.abstractmethod
    def as_weight(self, gradient: Any) -> Any:
        """In the working type, and conjugated if that is the framework's convention."""

    @abc.abstractmethod
    def cut(self, x: Any, start: Any, width: int) -> Any: ...

    @abc.abstractmethod
    def count_to(self, stop: int, like: Any) -> Any: ...

    @abc.abstractmethod
    def only(self, x: Any, condition: Any) -> Any:
        """Zero elsewhere."""

    @abc.abstractmethod
    def take(self, x: Any, places: Any) -> Any:
        """Along the last axis."""

    @abc.abstractmethod
    def scatter(self, x: Any, places: Any, size: int) -> Any:
        """The transpose of `take`."""


def _bound(size: Any) -> int:
    """At least 1. A compiler's symbolic size is rounded up, so that one graph serves many."""
    if isinstance(size, int):
        return max(size, 1)
    return next(1 << power for power in range(64) if size <= 1 << power)


def _flat(x: Any) -> Any:
    return x.reshape(*x.shape[:-2], x.shape[-2] * x.shape[-1])
