"""What an epilogue receives in place of an array, and the NumPy functions that it answers."""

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
from .numbers import NO_NOTES, Notes, common_narrow, is_pythons, notes_after, notes_of_type, rounded
from .program import BOOL, FLOAT32, FLOAT64, INT64, UINT64, DType, Program, Value
from .promotion import Typing, common_typing, constant_typing, loop_types, result_typing
from .reductions import METHODS, Reduced, reduce

_LOGIC = {"bitwise_and", "bitwise_or", "bitwise_xor", "invert", *COMPARISONS}


def _refuse(operation: str, advice: str = "") -> NoReturn:
    raise TypeError(f"epilogue cannot be traced through {operation}" + (f": {advice}" if advice else ""))


def typing_of(x: Any, role: str) -> Typing:
    typing = x._typing if type(x) is Traced else constant_typing(x)
    if typing is not None:
        return typing
    if type(x) is Reduced:
        x._refuse()
    advice = "pass arrays through epilogue_args" if hasattr(x, "shape") or isinstance(x, list) else ""
    _refuse(f"the {type(x).__name__} that is {role}", advice)


def value_of(program: Program, x: Any, dtype: DType) -> Value:
    if type(x) is not Traced:
        return program.constant(x, dtype)
    if x._program is not program:
        _refuse("a value kept from another call")
    return program.cast(x._value, dtype)


def apply_rule(program: Program, name: str, rule: Rule, *values: Value) -> Value:
    try:
        return rule(program, *values)
    except NotImplementedError:
        pass
    _refuse(f"{name} of {values[0].dtype} values")


def _compared_integer(x: Any) -> DType:
    """Integers are compared by value, whatever their types."""
    if type(x) is Traced:
        return UINT64 if x.dtype == UINT64 else INT64
    return UINT64 if x >= 2**63 else INT64


def _as_compared(program: Program, operands: tuple[Any, ...]) -> tuple[Any, ...]:
    """A narrow value is compared with a Python number in its own type, or it could never equal 0.1."""
    narrow = common_narrow(operands)
    if narrow is None or not any(map(is_pythons, operands)):
        return operands

    def narrowed(x: Any) -> Any:
        if type(x) is not Traced:
            return rounded(x, narrow)
        single = np.dtype("complex64") if x.dtype.kind == "c" else FLOAT32
        return Traced(program, program.cast(value_of(program, x, single), x.dtype))

    return tuple(map(narrowed, operands))


def _store(result: "Traced", out: Any, name: str) -> Any:
    """What the function `name` returns when given `out`."""
    if out is None:
        return result
    if type(out) is not Traced or not np.can_cast(result.dtype, out.dtype, "same_kind"):
        _refuse(f"{name} in place", f"its {result.dtype} result does not go into {out!r}")
    out._value = result._program.cast(result._value, out.dtype)
    if not np.can_cast(result._typing.nominal, out._typing.nominal, "same_kind"):
        out._typing = result_typing(out.dtype, result._typing.nominal, [out._typing])
    narrow = out._notes.narrow
    out._notes = Notes(
        narrow if narrow in (None, result._notes.narrow) else "float32", result._notes.oversized
    )
    return out


class Traced(NDArrayOperatorsMixin):
    """Arithmetic on it appends to a program."""

    __slots__ = "_notes", "_program", "_typing", "_value"

    def __init__(
        self, program: Program, value: Value, typing: Typing | None = None, notes: Notes = NO_NOTES
    ) -> None:
        self._program, self._value, self._notes = program, value, notes
        self._typing = typing or Typing(value.dtype, value.dtype, value.dtype != BOOL)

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

        typings = [typing_of(x, f"an operand of {name}") for x in operands]
        if name in COMPARISONS:
            operands = _as_compared(program, operands)
        if name in _LOGIC and all(
            x.nominal == BOOL for x in typings
        ):  # A sum of bools is a count until here.
            loop, nominal = [BOOL] * len(operands), BOOL
        elif name in COMPARISONS and all(np.dtype(x.computed).kind in "biu" for x in typings):
            loop, nominal = [_compared_integer(x) for x in operands], BOOL
        else:
            loop, nominal = loop_types(program.real, program.integer, ufunc, *typings)
        if name == "power" and type(operands[1]) is not Traced:
            if loop[1].kind == "i" and operands[1] < 0:
                raise ValueError("epilogue raises integers to a negative power: make either a float")
            rule = power_by_number if loop[1].kind == "f" else rule
        values = [value_of(program, x, dtype) for x, dtype in zip(operands, loop, strict=True)]
        value = apply_rule(program, name, rule, *values)
        typing = result_typing(value.dtype, nominal, typings)
        return _store(Traced(program, value, typing, notes_after(name, operands, typing.nominal)), out, name)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        if function not in _FUNCTIONS:
            _refuse(function.__name__)
        out = options.pop("out", None)
        return _store(_FUNCTIONS[function](self, *arguments, **options), out, function.__name__)

    def _part(self, rule: Rule) -> "Traced":
        value = rule(self._program, self._value)
        return Traced(self._program, value, None if self.dtype.kind == "c" else self._typing, self._notes)

    @property
    def dtype(self) -> DType:
        return self._value.dtype

    @property
    def real(self) -> "Traced":
        return self._part(real_part)

    @property
    def imag(self) -> "Traced":
        return self._part(imaginary_part)

    def copy(self) -> "Traced":
        return Traced(self._program, self._value, self._typing, self._notes)

    def conj(self) -> Any:
        return np.conjugate(self)

    conjugate = conj

    def clip(self, min: Any = None, max: Any = None) -> Any:
        return _clip(self, self, min, max)

    def round(self, decimals: int = 0) -> Any:
        if self.dtype.kind in "iu" and decimals >= 0:
            return self.copy()
        if decimals == 0:
            return np.rint(self)
        x, scale = self.astype(FLOAT64) if self.dtype.kind in "iu" else self, 10.0 ** abs(decimals)
        return _like(self, np.rint(x * scale) / scale if decimals > 0 else np.rint(x / scale) * scale)

    def astype(self, dtype: Any, copy: bool = True) -> "Traced":
        program, asked, dtype = self._program, dtype, np.dtype(dtype)
        if dtype.kind not in "biu" and dtype.name not in ("float32", "float64", "complex64", "complex128"):
            _refuse(f"astype({dtype})", "out_dtype rounds the result")
        value = self._value
        if dtype.kind in "fc" and dtype.itemsize < program.working(dtype).itemsize:
            value = program.cast(value, dtype)
        return _typed(program, program.cast(value, program.working(dtype)), asked)

    def _reduce(self, name: str, *settings: Any) -> Any:
        return reduce(self._program, self._value, name, *settings)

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

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in METHODS:
            return functools.partial(_reduction, name, self, self)
        _refuse(f".{name}", "use NumPy's elementwise functions")


def _like(model: Traced, x: Any) -> Traced:
    notes = notes_after("select", [model, x], model._typing.nominal)
    return Traced(model._program, value_of(model._program, x, model.dtype), model._typing, notes)


def _typed(program: Program, value: Value, asked: Any) -> Traced:
    """A value whose type the function has named."""
    typing = Typing(value.dtype, program.integer) if asked is int else None
    return Traced(program, value, typing, notes_of_type(np.dtype(asked).name))


# NumPy's functions that are not ufuncs. Each is first given the stand-in that NumPy dispatched on.


def _where(traced: Traced, condition: Any, *choices: Any) -> Traced:
    if len(choices) != 2:
        _refuse("where without both choices")
    return _select(traced, [condition], choices[:1], choices[1])


def _select(traced: Traced, condlist: Any, choicelist: Any, default: Any = 0) -> Traced:
    program = traced._program
    typing = common_typing(program, [typing_of(x, "a choice") for x in (*choicelist, default)])
    value = value_of(program, default, typing.computed)
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        typing_of(condition, "a condition")
        operands = value_of(program, condition, BOOL), value_of(program, choice, typing.computed)
        value = program.apply("WHERE", *operands, value)
    return Traced(program, value, typing, notes_after("select", [*choicelist, default], typing.nominal))


def _clip(
    traced: Traced, a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None
) -> Any:
    limits = (np.maximum, a_min), (np.maximum, min), (np.minimum, a_max), (np.minimum, max)
    bounds = [(limit, bound) for limit, bound in limits if bound is not None]
    program = traced._program
    typing = common_typing(program, [typing_of(x, "an operand of clip") for x in (a, *dict(bounds).values())])
    a = Traced(
        program, value_of(program, a, typing.computed), typing, notes_after("select", [a], typing.nominal)
    )
    for limit, bound in bounds:
        a = limit(a, bound)
    return a


def _full_like(traced: Traced, a: Traced, fill_value: Any, dtype: Any = None) -> Traced:
    typing_of(fill_value, "the value of full_like")
    if dtype is None:
        return _like(a, fill_value)
    program = traced._program
    narrow = notes_of_type(np.dtype(dtype).name).narrow
    if narrow and is_pythons(fill_value):
        fill_value = rounded(fill_value, narrow)
    return _typed(program, value_of(program, fill_value, program.working(np.dtype(dtype))), dtype)


def _nan_to_num(_: Traced, x: Traced, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    if x.dtype.kind == "c":
        _refuse("nan_to_num of complex values")
    if x.dtype.kind != "f":
        return x.copy()
    largest = np.finfo(x.dtype).max
    y = np.where(x == math.inf, largest if posinf is None else posinf, x)
    y = np.where(x == -math.inf, -largest if neginf is None else neginf, y)
    result = _like(x, np.where(np.isnan(x), nan, y))
    result._notes = notes_after("select", [x, *(n for n in (nan, posinf, neginf) if n is not None)], x.dtype)
    return result


def _reduction(
    name: str, _: Traced, a: Traced, axis: Any = None, *others: Any, keepdims: Any = False, **options: Any
) -> Any:
    if refused := [f"{key}=" for key, x in options.items() if x is not None] or [
        x for x in others if x is not None
    ]:
        _refuse(
            f"{name} with {refused[0]}", "it takes axis and keepdims, and out_dtype sets the result's type"
        )
    return a._reduce(name, axis, keepdims)


_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    **{getattr(np, name): functools.partial(_reduction, name) for name in (*METHODS, "count_nonzero")},
    np.amin: functools.partial(_reduction, "min"),
    np.amax: functools.partial(_reduction, "max"),
    np.where: _where,
    np.select: _select,
    np.nan_to_num: _nan_to_num,
    np.copy: lambda _, a: a.copy(),
    np.clip: _clip,
    **dict.fromkeys([np.round, np.around], lambda _, a, decimals=0: a.round(decimals)),
    np.real: lambda _, val: val.real,
    np.imag: lambda _, val: val.imag,
    np.angle: lambda _, z: np.arctan2(z.imag, z.real),
    np.astype: lambda _, x, dtype, copy=True: x.astype(dtype),
    np.full_like: _full_like,
    np.zeros_like: lambda traced, a, dtype=None: _full_like(traced, a, 0, dtype),
    np.ones_like: lambda traced, a, dtype=None: _full_like(traced, a, 1, dtype),
}
