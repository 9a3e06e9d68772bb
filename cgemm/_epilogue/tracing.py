"""Turns an epilogue into a program, by calling it on stand-ins for arrays."""

import functools
import math
import sys
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from .elementwise import (
    COMPARISONS,
    NUMPY_RULES,
    SCIPY_RULES,
    Rule,
    imaginary_part,
    power_by_number,
    real_part,
)
from .program import BOOL, INT64, TYPE_NAMES, UINT64, DType, Number, Program, Trace, Value

# Floats are told apart only by their kind, so ml_dtypes' need no NumPy type.
_DTYPES = [np.dtype("float32" if "float8" in name or name == "bfloat16" else name) for name in TYPE_NAMES]


def trace(
    epilogue: str | Callable[..., Any], sum_type: int, argument_types: tuple[int, ...], float_type: int
) -> Trace:
    """The instructions, their constants and the type of their value. Types are ElementType numbers.

    `float_type` is what floats are computed in when the sum is an integer.
    """
    if isinstance(epilogue, Recording):
        return epilogue(sum_type, argument_types, float_type)
    if isinstance(epilogue, str):
        if epilogue not in ACTIVATIONS:
            raise ValueError(f"epilogue {epilogue!r} is not one of {', '.join(map(repr, ACTIVATIONS))}")
        if argument_types:
            raise ValueError(f"epilogue {epilogue!r} takes no epilogue_args: pass a bias as c")
        epilogue = ACTIVATIONS[epilogue]
    elif not callable(epilogue):
        raise TypeError(f"epilogue must be a name or a function, not {type(epilogue).__name__}")

    summed = _DTYPES[sum_type]
    program = Program(np.finfo(summed).dtype if summed.kind in "fc" else _DTYPES[float_type])
    inputs = [program.input("SUM", summed)]
    inputs += [
        program.input("ARGUMENT", program.working(_DTYPES[t]), i) for i, t in enumerate(argument_types)
    ]
    result = epilogue(*(Traced(program, value) for value in inputs))
    dtype = program.working(np.dtype(_type_of(result, "its result")))
    return program.finish(_value(program, result, dtype))


class Recording:
    """An epilogue for calls made later or elsewhere. Once `function` is deleted, it repeats its traces."""

    def __init__(self, function: Any) -> None:
        self.function = function
        self._traces: dict[tuple[Any, ...], Trace] = {}

    def __call__(self, *types: Any) -> Trace:
        if types not in self._traces:
            self._traces[types] = trace(self.function, *types)
        return self._traces[types]


def _refuse(operation: str, advice: str = "") -> NoReturn:
    raise TypeError(f"epilogue cannot be traced through {operation}" + (f": {advice}" if advice else ""))


def _type_of(x: Any, role: str) -> Any:
    """A dtype, or the class of a Python number, which NumPy lets take the type of what it meets."""
    if type(x) is Traced:
        return x.dtype
    if isinstance(x, np.generic | np.ndarray):
        if x.ndim == 0 and (x.dtype.kind in "biufc" or x.dtype.name in TYPE_NAMES):
            return x.dtype if x.dtype.kind in "biuc" else np.dtype(float)
    elif isinstance(x, Number):
        return BOOL if type(x) is bool else next(t for t in (int, float, complex) if isinstance(x, t))
    advice = "pass arrays through epilogue_args" if hasattr(x, "shape") or isinstance(x, list) else ""
    _refuse(f"the {type(x).__name__} that is {role}", advice)


def _value(program: Program, x: Any, dtype: DType) -> Value:
    if type(x) is not Traced:
        return program.constant(x, dtype)
    if x._program is not program:
        _refuse("a value kept from another call")
    return program.cast(x._value, dtype)


@functools.cache
def _loop_types(ufunc: np.ufunc, *types: Any) -> tuple[DType, ...]:
    return ufunc.resolve_dtypes((*types, None))[:-1]


def _compared_integer(x: Any) -> DType:
    """Integers are compared by value, whatever their types."""
    if type(x) is Traced:
        return UINT64 if x.dtype == UINT64 else INT64
    return UINT64 if x >= 2**63 else INT64


def _store(result: "Traced", out: Any, name: str) -> Any:
    """What the function `name` returns when given `out`."""
    if out is None:
        return result
    if type(out) is not Traced or not np.can_cast(result.dtype, out.dtype, "same_kind"):
        _refuse(f"{name} in place", f"its {result.dtype} result does not go into {out!r}")
    out._value = result._program.cast(result._value, out.dtype)
    return out


class Traced(NDArrayOperatorsMixin):
    """What an epilogue receives in place of an array. Arithmetic on it appends to a program."""

    __slots__ = "_program", "_value"

    def __init__(self, program: Program, value: Value) -> None:
        self._program, self._value = program, value

    def __repr__(self) -> str:
        return f"<traced {self.dtype} array>"

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        program, name = self._program, ufunc.__name__
        rule = NUMPY_RULES.get(ufunc)
        if rule is None and getattr(sys.modules.get("scipy.special"), name, None) is ufunc:
            rule = SCIPY_RULES.get(name)
        if rule is None or method != "__call__":
            _refuse(name if method == "__call__" else f"{name}.{method}")
        (out,) = options.pop("out", (None,))
        if options:
            _refuse(f"{name} with {', '.join(options)}=")

        types = [_type_of(x, f"an operand of {name}") for x in operands]
        if name in COMPARISONS and all(np.dtype(t).kind in "biu" for t in types):
            loop = [_compared_integer(x) for x in operands]
        else:
            loop = [program.working(dtype) for dtype in _loop_types(ufunc, *types)]
        if name == "power" and type(operands[1]) is not Traced:
            if loop[1].kind == "i" and operands[1] < 0:
                raise ValueError("epilogue raises integers to a negative power: make either a float")
            rule = power_by_number if loop[1].kind == "f" else rule
        values = [_value(program, x, dtype) for x, dtype in zip(operands, loop, strict=True)]
        return _store(self._by_rule(name, rule, *values), out, name)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        if function not in _FUNCTIONS:
            _refuse(function.__name__)
        out = options.pop("out", None)
        return _store(_FUNCTIONS[function](self, *arguments, **options), out, function.__name__)

    def _by_rule(self, name: str, rule: Rule, *values: Value) -> "Traced":
        try:
            return Traced(self._program, rule(self._program, *values))
        except NotImplementedError:
            pass
        _refuse(f"{name} of {values[0].dtype} values")

    @property
    def dtype(self) -> DType:
        return self._value.dtype

    @property
    def real(self) -> "Traced":
        return self._by_rule("real", real_part, self._value)

    @property
    def imag(self) -> "Traced":
        return self._by_rule("imag", imaginary_part, self._value)

    def copy(self) -> "Traced":
        return Traced(self._program, self._value)

    def conj(self) -> Any:
        return np.conjugate(self)

    conjugate = conj

    def clip(self, min: Any = None, max: Any = None) -> Any:
        return _clip(self, self, min, max)

    def round(self, decimals: int = 0) -> Any:
        if self.dtype.kind in "iu" and decimals >= 0:
            return self.astype(self.dtype)
        if decimals == 0:
            return np.rint(self)
        scale = 10.0 ** abs(decimals)
        rounded = np.rint(self * scale) / scale if decimals > 0 else np.rint(self / scale) * scale
        return rounded.astype(self.dtype)

    def astype(self, dtype: Any, copy: bool = True) -> "Traced":
        program, dtype = self._program, np.dtype(dtype)
        if dtype.kind not in "biu" and dtype.name not in ("float32", "float64", "complex64", "complex128"):
            _refuse(f"astype({dtype})", "out_dtype rounds the result")
        value = self._value
        if dtype.kind in "fc" and dtype.itemsize < program.working(dtype).itemsize:
            value = program.cast(value, dtype)
        return Traced(program, program.cast(value, program.working(dtype)))

    def __bool__(self) -> NoReturn:
        _refuse(
            "a truth value (if, and, or, not, min, max)", "use np.where, &, |, ~, np.minimum or np.maximum"
        )

    def __float__(self) -> NoReturn:
        _refuse("float(), int() or the math module", "use NumPy's functions")

    __int__ = __index__ = __complex__ = __float__

    def __array__(self, *arguments: Any, **options: Any) -> NoReturn:
        _refuse("a conversion to an array (asarray)")

    def __getitem__(self, *arguments: Any) -> NoReturn:
        _refuse("indexing", "shape epilogue_args before the call, and select with np.where")

    __setitem__ = __getitem__

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        _refuse(f".{name}")


# NumPy's functions that are not ufuncs. Each is first given the stand-in that NumPy dispatched on.


def _where(traced: Traced, condition: Any, *choices: Any) -> Traced:
    if len(choices) != 2:
        _refuse("where without both choices")
    _type_of(condition, "the condition of where")
    types = [_type_of(x, "an operand of where") for x in choices]
    program = traced._program
    dtype = program.working(np.result_type(*(t if isinstance(t, np.dtype) else t() for t in types)))
    values = [_value(program, x, dtype) for x in choices]
    return Traced(program, program.apply("WHERE", _value(program, condition, BOOL), *values))


def _clip(
    _: Traced, a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None
) -> Any:
    for limit, bound in (np.maximum, a_min), (np.maximum, min), (np.minimum, a_max), (np.minimum, max):
        if bound is not None:
            a = limit(a, bound)
    return a


def _full_like(traced: Traced, a: Traced, fill_value: Any, dtype: Any = None) -> Traced:
    _type_of(fill_value, "the value of full_like")
    dtype = traced._program.working(a.dtype if dtype is None else np.dtype(dtype))
    return Traced(traced._program, _value(traced._program, fill_value, dtype))


def _nan_to_num(_: Traced, x: Traced, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    if x.dtype.kind == "c":
        _refuse("nan_to_num of complex values")
    if x.dtype.kind != "f":
        return x.copy()
    largest = np.finfo(x.dtype).max
    y = np.where(x == math.inf, largest if posinf is None else posinf, x)
    y = np.where(x == -math.inf, -largest if neginf is None else neginf, y)
    return np.where(np.isnan(x), nan, y)


def _select(traced: Traced, condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = _where(traced, condition, choice, default)
    return default


def _round(_: Traced, a: Traced, decimals: int = 0) -> Any:
    return a.round(decimals)


_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.where: _where,
    np.select: _select,
    np.nan_to_num: _nan_to_num,
    np.copy: lambda _, a: a.copy(),
    np.clip: _clip,
    np.round: _round,
    np.around: _round,
    np.real: lambda _, val: val.real,
    np.imag: lambda _, val: val.imag,
    np.angle: lambda _, z: np.arctan2(z.imag, z.real),
    np.astype: lambda _, x, dtype, copy=True: x.astype(dtype),
    np.full_like: _full_like,
    np.zeros_like: lambda traced, a, dtype=None: _full_like(traced, a, 0, dtype),
    np.ones_like: lambda traced, a, dtype=None: _full_like(traced, a, 1, dtype),
}


# The named activations.


def _floating(x: Traced) -> Any:
    return x if x.dtype.kind in "fc" else x.astype(float)


def _sigmoid(x: Any) -> Any:
    if x.dtype.kind == "c":
        return 1 / (1 + np.exp(-x))
    return x._by_rule("sigmoid", SCIPY_RULES["expit"], _floating(x)._value)


def _gelu_tanh(x: Any) -> Any:
    # (1 + tanh(u)) / 2 is sigmoid(2 u), which is cheaper and does not cancel.
    x, slope = _floating(x), 2 * math.sqrt(2 / math.pi)
    return x * _sigmoid(x * (slope + 0.044715 * slope * (x * x)))


ACTIVATIONS: dict[str, Callable[[Any], Any]] = {
    "relu": lambda x: np.maximum(x, 0),
    "gelu": lambda x: x * x._by_rule("gelu", SCIPY_RULES["ndtr"], _floating(x)._value),
    "gelu_tanh": _gelu_tanh,
    "silu": lambda x: x * _sigmoid(x),
    "sigmoid": _sigmoid,
    "tanh": np.tanh,
}
