"""An epilogue that ends in reductions, as the frameworks keep it and differentiate it.

They give it matrices only, and its results keep their axes. `Unpacking` restores what the caller asked for.
"""

import functools
import json
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .ending import Ending, Fold, Gives, Result
from .formula import Formula, Step, needed_for, of_program, read, to_values, write
from .program import BOOL, DType, Number


class Reducing(str):
    """A formula, "|", and the Results, whose positions are its steps. `gemm` takes one as its epilogue."""

    __slots__ = ()

    @property
    def steps(self) -> tuple[Step, ...]:
        return read(self.partition("|")[0])

    @property
    def results(self) -> tuple[Result, ...]:
        return _read_results(self.partition("|")[2])

    @property
    def axes(self) -> tuple[int, ...]:
        """Counted from the end."""
        return self.results[0].axis or ()

    def shapes(self, shape: Sequence[Any]) -> list[tuple[Any, ...]]:
        """Of the results, for a product of this shape."""
        sizes = list(enumerate(shape, -len(shape)))
        return [tuple(x.chosen if axis in self.axes else size for axis, size in sizes) for x in self.results]

    def varies(self, number: int) -> bool:
        """Whether a result has derivatives."""
        result = self.results[number]
        return result.gives in (Gives.VALUE, Gives.MEAN) and self.steps[result.position].dtype.kind in "fc"

    def witness(self, number: int) -> int | None:
        """The result that the derivative of this one reads."""
        witness = _witness(self.results[number]) if self.varies(number) else None
        return None if witness is None else list(map(_identity, self.results)).index(witness)


def _identity(result: Result) -> tuple[Any, ...]:
    return result.fold, result.position, result.chosen, result.gives, result.takes_out_dtype


def _witness(result: Result) -> tuple[Any, ...] | None:
    """A choice's indices, or a logsumexp that `out_dtype` has not rounded, as `_identity` gives it."""
    if result.fold is Fold.SUM:
        return None
    return *result[:3], Gives.VALUE if result.fold is Fold.LOGSUMEXP else Gives.INDEX, False


@functools.lru_cache(1024)
def _read_results(text: str) -> tuple[Result, ...]:
    results = (Result(*fields) for fields in json.loads(text))
    return tuple(
        x._replace(fold=Fold(x.fold), gives=Gives(x.gives), axis=tuple(x.axis or ())) for x in results
    )


def _write(formula: str, results: Sequence[Result]) -> Reducing:
    return Reducing(f"{formula}|{json.dumps(results)}")


@functools.lru_cache(1024)
def to_program(reducing: Reducing, summed: DType) -> tuple[bytes, tuple[Number, ...], Ending]:
    """As for a formula. The results come as a flat tuple."""
    program, values = to_values(reducing.steps, summed)
    results = tuple(x._replace(position=values[x.position].position) for x in reducing.results)
    return *program.finish(None), Ending(results, tuple(range(len(results))))


class Unpacking(NamedTuple):
    structure: Any  # As an Ending's.
    dropped: tuple[tuple[int, ...], ...]  # For each result: which of the axes -2 and -1 the caller's lacks.

    def apply(self, results: Sequence[Any]) -> Any:
        arrays = [x.squeeze(axes) if axes else x for x, axes in zip(results, self.dropped, strict=False)]
        return Ending((), self.structure).assemble(arrays)


def of_trace(trace: tuple[Any, ...], ranks: tuple[int, int], index_type: int) -> tuple[Reducing, Unpacking]:
    """For factors of these ranks, and a library whose indices have that ElementType."""
    instructions, constants, *_, ending = trace
    missing = [axis for axis, rank in zip((-2, -1), ranks, strict=True) if rank == 1]
    present = [axis for axis in (-2, -1) if axis not in missing]
    given = ending.axes(max(*ranks, 2) - len(missing), len(present))
    axes = tuple(present[axis] for axis in given) or (-1,)
    dropped = tuple(tuple(sorted({*missing, *(() if x.keeps_axes else axes)})) for x in ending.results)

    formula = of_program(instructions, constants)
    results = [x._replace(keeps_axes=True, axis=axes) for x in ending.results]
    asked = _write(formula, results)
    for result in (x for number, x in enumerate(asked.results) if asked.varies(number)):
        witness = _witness(result)
        if witness and witness not in map(_identity, results):
            dtype = index_type if witness[3] is Gives.INDEX else result.type
            results.append(result._replace(gives=witness[3], type=dtype, takes_out_dtype=False))
    return _write(formula, results), Unpacking(ending.structure, dropped)


def as_matrices(operands: Sequence[Any], is_array: Callable[[Any], bool]) -> tuple[Any, ...]:
    """Gives a, b, c and the arguments, of any library, the axes that a vector among the factors lacks."""
    a, b, alpha, beta, *addends = operands
    if b.ndim == 1:
        b, addends = b[:, None], [x[..., None] if is_array(x) and x.ndim > 0 else x for x in addends]
    if a.ndim == 1:
        a, addends = a[None], [x[..., None, :] if is_array(x) and x.ndim > 1 else x for x in addends]
    return a, b, alpha, beta, *addends


def _append(steps: list[Step], operation: str, dtype: DType, *operands: int, number: int = 0) -> int:
    steps.append(Step(operation, dtype, operands, number))
    return len(steps) - 1


def _append_term(steps: list[Step], result: Result, argument: int) -> int:
    value, dtype = result.position, steps[result.position].dtype
    if result.fold is not Fold.LOGSUMEXP:
        return value
    total = _append(steps, "ARGUMENT", dtype, number=argument)
    excess = _append(steps, "SUBTRACT", dtype, value, total)
    # Another plan may round a repeated sum to more than the logsumexp. Its slope is then 1, and not infinite.
    is_over = _append(steps, "LESS", BOOL, _append(steps, "CONSTANT", dtype), excess)
    return _append(steps, "WHERE", dtype, is_over, excess, _append(steps, "EXP", dtype, excess))


@functools.lru_cache(1024)
def term(reducing: Reducing, number: int, argument_count: int) -> Formula:
    """What each element adds to a result, as far as first derivatives can tell.

    That is its value, or its share of a logsumexp. That logsumexp is one more argument.
    """
    steps = list(reducing.steps)
    return write(needed_for(steps, _append_term(steps, reducing.results[number], argument_count)))


@functools.lru_cache(1024)
def weighted_terms(reducing: Reducing, numbers: tuple[int, ...], argument_count: int) -> Formula:
    """The sum of some results' terms. Each has two more arguments: any logsumexp, and its weight."""
    steps, total = list(reducing.steps), None
    results = [reducing.results[number] for number in numbers]
    common = np.result_type(*(steps[x.position].dtype for x in results))
    for i, result in enumerate(results):
        value = _append_term(steps, result, argument_count + 2 * i)
        value = value if steps[value].dtype == common else _append(steps, "CONVERT", common, value)
        weight = _append(steps, "ARGUMENT", common, number=argument_count + 2 * i + 1)
        value = _append(steps, "SCALE", common, value, weight)
        total = value if total is None else _append(steps, "ADD", common, total, value)
    return write(needed_for(steps, len(steps) - 1))
