"""Traces the reductions that may end an epilogue."""

import operator
from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from .ending import MOST_REDUCTIONS, Ending, Fold, Gives, Result
from .program import BOOL, FLOAT64, INT64, TYPE_NAMES, UINT64, DType, Program, Value

# NumPy's, which are both methods and functions.
METHODS = "sum", "mean", "min", "max", "argmin", "argmax", "any", "all"
_LONGEST_AXIS = 2**56


class Reduced(NDArrayOperatorsMixin):
    """What a reduction gives an epilogue, which can only return it."""

    __slots__ = "_call", "_program", "_result"

    def __init__(self, program: Program, result: Result, call: object) -> None:
        self._program, self._result, self._call = program, result, call

    def __repr__(self) -> str:
        return f"<reduced {TYPE_NAMES[self._result.type]} array>"

    def _refuse(self, *arguments: Any, **options: Any) -> NoReturn:
        raise TypeError(
            "epilogue computes with a reduced value, but a reduction must be its last step: return it, and "
            "do that on gemm's result"
        )

    __array_ufunc__ = __array_function__ = __array__ = __getitem__ = __setitem__ = _reduce = _refuse
    __bool__ = __float__ = __int__ = __index__ = __complex__ = _refuse

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        self._refuse()


def reduce(
    program: Program, value: Value, name: str, axis: Any, keepdims: Any, k: Any = 1, largest: Any = True
) -> Any:
    """One of METHODS, count_nonzero, logsumexp or topk."""
    kind, call = value.dtype.kind, object()
    if kind == "c" and name not in ("sum", "mean", "any", "all", "count_nonzero"):
        raise TypeError(f"epilogue cannot take {name} of complex values: use abs, real or imag first")
    if name in ("argmin", "argmax", "topk") and (
        isinstance(axis, tuple) or (name == "topk" and axis is None)
    ):
        raise TypeError(f"the axis of {name} must be an integer, not {axis!r}")
    axes = None if axis is None else tuple(map(operator.index, axis if isinstance(axis, tuple) else (axis,)))
    if axes == ():
        raise TypeError(f"epilogue takes {name} along no axis: leave it out")
    k = operator.index(k)
    if not 1 <= k <= _LONGEST_AXIS:
        raise ValueError(f"topk's k is {k}, but must be from 1 to the size of the axis")

    def result(fold: Fold, value: Value, gives: Gives, is_count: bool = False) -> Reduced:
        is_count = is_count or gives is Gives.INDEX
        element_type = TYPE_NAMES.index(_result_type(program, INT64 if is_count else value.dtype).name)
        takes_out_dtype = not is_count and gives is not Gives.TRUTH
        described = Result(
            fold, value.position, k, gives, element_type, takes_out_dtype, bool(keepdims), axes
        )
        return Reduced(program, described, call)

    if name in ("any", "all"):
        return result(Fold.LARGEST if name == "any" else Fold.MINIMUM, program.cast(value, BOOL), Gives.TRUTH)
    if name == "count_nonzero" or (name == "sum" and kind == "b"):
        return result(Fold.SUM, program.cast(program.cast(value, BOOL), INT64), Gives.VALUE, is_count=True)
    if name == "sum":
        wide = {"i": INT64, "u": UINT64}.get(kind, value.dtype)
        return result(Fold.SUM, program.cast(value, wide), Gives.VALUE)
    if name in ("mean", "logsumexp"):
        value = program.cast(value, {"b": program.real, "i": FLOAT64, "u": FLOAT64}.get(kind, value.dtype))
        return (
            result(Fold.SUM, value, Gives.MEAN)
            if name == "mean"
            else result(Fold.LOGSUMEXP, value, Gives.VALUE)
        )
    if name == "topk":
        fold = Fold.LARGEST if largest else Fold.SMALLEST
        return result(fold, value, Gives.VALUE), result(fold, value, Gives.INDEX)
    fold = Fold.LARGEST if name.endswith("max") else Fold.MINIMUM
    return result(fold, value, Gives.INDEX if name.startswith("arg") else Gives.VALUE)


def _result_type(program: Program, dtype: DType) -> DType:
    """A float's width does not count, as without a reduction. An integer is cut to its library's widest."""
    if dtype.kind in "fc":
        return program.real if dtype.kind == "f" else np.promote_types(program.real, "complex64")
    return np.dtype(f"{dtype.kind}{min(dtype.itemsize, program.integer.itemsize)}")


def _leaves(returned: Any) -> Iterator[Any]:
    if isinstance(returned, tuple):
        for item in returned:
            yield from _leaves(item)
    else:
        yield returned


def ending_of(program: Program, returned: Any) -> Ending | None:
    """None for a function that returned no reduction."""
    if isinstance(returned, list) and any(type(x) is Reduced for x in _leaves(tuple(returned))):
        raise TypeError("epilogue returns a list of reductions: return a tuple")
    leaves = list(_leaves(returned))
    if not any(type(x) is Reduced for x in leaves):
        return None
    if not all(type(x) is Reduced for x in leaves):
        raise TypeError("epilogue returns a tuple that holds more than reductions: make a call for the rest")
    if any(x._program is not program for x in leaves):
        raise TypeError("epilogue cannot be traced through a value kept from another call")
    if (count := len({x._call for x in leaves})) > MOST_REDUCTIONS:
        raise ValueError(f"epilogue returns {count} reductions, and the limit is {MOST_REDUCTIONS}")
    distinct = {id(x): x._result for x in leaves}

    def number(x: Any) -> Any:
        return tuple(map(number, x)) if isinstance(x, tuple) else list(distinct).index(id(x))

    return Ending(tuple(distinct.values()), number(returned))
