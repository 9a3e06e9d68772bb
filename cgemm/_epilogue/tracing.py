"""Turns an epilogue into a program, by calling it on stand-ins for arrays."""

import functools
import traceback
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import reducing
from .activations import ACTIVATIONS
from .ending import Ending, Result
from .formula import Formula, of_program, to_program
from .numbers import is_pythons, notes_of_type
from .program import INT64, TYPE_NAMES, Number, Program
from .promotion import Typing, common_typing, result_typing
from .reductions import ending_of
from .stand_in import Traced, typing_of, value_of

# The instructions, their constants, the type of their value, the integer type that the result takes,
# a number that the value may be but that type cannot hold, or 0, and any reductions.
Trace = tuple[bytes, tuple[Number, ...], int, int, int, Ending | None]
_NO_TYPE = -1

# Floats narrower than float32 are computed in it, so ml_dtypes' need no NumPy type.
_DTYPES = [np.dtype("float32" if "float8" in name or name == "bfloat16" else name) for name in TYPE_NAMES]
_TYPE_NUMBERS = {dtype: TYPE_NAMES.index(dtype.name) for dtype in _DTYPES}
_NAMES = ", ".join(map(repr, ACTIVATIONS))
_OTHER_LIBRARIES = {"torch", "jax", "cupy", "cupyx"}


def trace(
    epilogue: str | Callable[..., Any],
    arguments: Sequence[Any],
    argument_types: tuple[int, ...],
    sum_type: int,
    linear_type: int,
    float_type: int,
    is_short: bool,
    has_int64: bool = True,
) -> Trace:
    """Types are ElementType numbers.

    The sum arrives as `sum_type`, where NumPy would give it `linear_type`. No float is computed in less than
    `float_type`. `is_short` is as activations take it. `has_int64` is whether the result's library
    has that type.
    """
    if isinstance(epilogue, Recording):
        return epilogue(arguments, argument_types, sum_type, linear_type, float_type, is_short, has_int64)
    if isinstance(epilogue, Formula):
        instructions, constants, dtype = to_program(epilogue, _DTYPES[sum_type])
        return instructions, constants, _TYPE_NUMBERS[dtype], _NO_TYPE, 0, None
    if isinstance(epilogue, reducing.Reducing):
        instructions, constants, kept = reducing.to_program(epilogue, _DTYPES[sum_type])
        return instructions, constants, _NO_TYPE, _NO_TYPE, 0, kept
    program = Program(_DTYPES[float_type], INT64 if has_int64 else np.dtype("int32"))
    summed = _DTYPES[sum_type]
    typing = result_typing(summed, _DTYPES[linear_type], [Typing(summed, summed)])
    total = Traced(program, program.input("SUM", summed), typing)
    if isinstance(epilogue, str):
        if epilogue not in ACTIVATIONS:
            raise ValueError(f"epilogue {epilogue!r} is not one of {_NAMES}")
        if arguments:
            raise ValueError(f"epilogue {epilogue!r} takes no epilogue_args: pass a bias as c")
        result = ACTIVATIONS[epilogue](total, is_short)
    elif callable(epilogue):
        # Python's numbers stay as they are, since they have a kind but no width.
        inputs = [
            x if is_pythons(x) else _argument(program, i, dtype)
            for i, (x, dtype) in enumerate(zip(arguments, argument_types, strict=True))
        ]
        result = _call(epilogue, total, *inputs)
    else:
        raise TypeError(f"epilogue must be a name or a function, not {type(epilogue).__name__}")

    if ending := ending_of(program, result):
        return *program.finish(None), _NO_TYPE, _NO_TYPE, 0, ending
    typing = typing_of(result, "its result")
    if type(result) is not Traced:
        typing = common_typing(program, [typing])
    sets_type = typing.computed.kind in "iu" and (typing.has_width or summed.kind in "iu")
    return (
        *program.finish(value_of(program, result, typing.computed)),
        _TYPE_NUMBERS[typing.computed],
        _TYPE_NUMBERS[typing.nominal] if sets_type else _NO_TYPE,
        max(result._notes.oversized, key=abs, default=0) if sets_type and type(result) is Traced else 0,
        None,
    )


@functools.cache
def formula_of_name(name: str, dtype: str) -> Formula:
    """A named activation to the full accuracy of `dtype`, a float or complex type of 32 bits or more."""
    summed, real = TYPE_NAMES.index(dtype), TYPE_NAMES.index(np.finfo(dtype).dtype.name)
    return of_program(*trace(name, (), (), summed, summed, real, False)[:2])


def _argument(program: Program, number: int, element_type: int) -> Traced:
    value = program.input("ARGUMENT", program.working(_DTYPES[element_type]), number)
    return Traced(program, value, notes=notes_of_type(TYPE_NAMES[element_type]))


def _call(epilogue: Callable[..., Any], *inputs: Any) -> Any:
    try:
        return epilogue(*inputs)
    except Exception as error:
        frames = traceback.walk_tb(error.__traceback__)
        packages = {str(frame.f_globals.get("__name__")).partition(".")[0] for frame, _ in frames}
        # A compiled function leaves no frame, but names the class that it refuses.
        if not packages & _OTHER_LIBRARIES and Traced.__name__ not in str(error):
            raise
        raise TypeError(
            "epilogue cannot be traced through a function that is not NumPy's, such as PyTorch's, JAX's or "
            "CuPy's: pass a name, as in epilogue=\"gelu\", or use NumPy's functions, whichever library the "
            f"operands come from. The names are {_NAMES}"
        ) from error


class Recording:
    """An epilogue for calls made later or elsewhere. Once `function` is deleted, it repeats its traces."""

    def __init__(self, function: Any) -> None:
        self.function = function
        self._traces: dict[tuple[Any, ...], Trace] = {}

    def __call__(self, arguments: Sequence[Any], *types: Any) -> Trace:
        if types not in self._traces:
            self._traces[types] = trace(self.function, arguments, *types)
        return self._traces[types]

    @property
    def ending(self) -> Ending | None:
        return next(reversed(self._traces.values()))[-1]

    def type_at(self, position: int) -> int:
        """The ElementType of an instruction's values."""
        return next(reversed(self._traces.values()))[0][6 * position + 1]

    def with_ending(self, results: Sequence[Result]) -> "Recording":
        """Repeats the same programs, but ends them in a tuple of other reductions."""
        other, ending = Recording(None), Ending(tuple(results), tuple(range(len(results))))
        other._traces = {types: (*traced[:-1], ending) for types, traced in self._traces.items()}
        return other

    def latest(self) -> Trace:
        return next(reversed(self._traces.values()))
