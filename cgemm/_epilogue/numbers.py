"""Python's numbers beside values that are computed in a wider type than NumPy would give them."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .program import DType, Number


class Notes(NamedTuple):
    """What a value's type does not say about it."""

    narrow: str | None = None  # NumPy's type for its parts, if that is float32 or less and it is no sum.
    oversized: frozenset[int] = frozenset()  # Integers that it may be, and that NumPy's type cannot hold.


NO_NOTES = Notes()

# The bits after the point, the least normal exponent and the largest value.
_FORMATS = {
    "float32": (23, -126, 2.0**128 - 2.0**104),
    "bfloat16": (7, -126, 2.0**128 - 2.0**120),
    "float16": (10, -14, 65504.0),
    "float8_e5m2": (2, -14, 57344.0),
    "float8_e4m3fn": (3, -6, 448.0),
}

# The functions whose value is one of their operands.
_CHOOSE: dict[str, Callable[[int, int], int] | None] = {
    **dict.fromkeys(["minimum", "fmin"], min),
    **dict.fromkeys(["maximum", "fmax"], max),
    "select": None,
}
_KEEP_DIGITS = {
    *_CHOOSE,
    "absolute",
    "fabs",
    "negative",
    "positive",
    "conjugate",
    "rint",
    "floor",
    "ceil",
    "trunc",
}
_ON_INTEGERS: dict[str, Callable[..., int]] = {
    **{name: rule for name, rule in _CHOOSE.items() if rule},
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "negative": operator.neg,
    "absolute": abs,
    **dict.fromkeys(["positive", "conjugate"], operator.pos),
    "floor_divide": lambda x, y: x // y if y else 0,
    "right_shift": lambda x, y: x >> max(y, 0),
}


@functools.cache
def notes_of_type(name: str) -> Notes:
    """Of an argument, a cast or a NumPy scalar."""
    return Notes("float32" if name == "complex64" else name if name in _FORMATS else None)


def _notes_of(x: Any) -> Notes:
    return NO_NOTES if isinstance(x, Number) else getattr(x, "_notes", None) or notes_of_type(x.dtype.name)


def is_pythons(x: Any) -> bool:
    return type(x) in (int, float, complex)


def rounded(x: Any, name: str) -> Any:
    """A number as the type of that name holds it. One outside its range stays as it is."""
    if isinstance(x, complex):
        return complex(rounded(x.real, name), rounded(x.imag, name))
    bits, least_exponent, largest = _FORMATS[name]
    if not math.ldexp(0.5, least_exponent - bits) < abs(x) <= largest:
        return x
    step = math.ldexp(1, max(math.frexp(x)[1] - 1, least_exponent) - bits)
    return round(x / step) * step


def _fits(x: int, dtype: DType) -> bool:
    return dtype.kind not in "iu" or bool(np.iinfo(dtype).min <= x <= np.iinfo(dtype).max)


def common_narrow(operands: Sequence[Any]) -> str | None:
    """The narrow type in which NumPy has stand-ins and numbers meet, if it does."""
    common = None
    for x in operands:
        if isinstance(x, Number) and not isinstance(x, np.generic):
            continue
        if narrow := _notes_of(x).narrow:
            common = narrow if common in (None, narrow) else "float32"
        elif x.dtype.kind not in "biu" or x.dtype.itemsize > 2:
            return None
    return common


def _oversized_after(name: str, operands: Sequence[Any], nominal: DType) -> frozenset[int]:
    numbers = [x for x in operands if type(x) is int]
    found = {n for x in operands for n in _notes_of(x).oversized}
    if not (found or name in _CHOOSE):
        return frozenset()
    if name in _ON_INTEGERS and len(numbers) == len(operands) - 1:
        found = {_ON_INTEGERS[name](*(x if type(x) is int else n for x in operands)) for n in found}
    elif name not in (*_CHOOSE, "add", "subtract", "multiply"):
        found = set()
    if name in _CHOOSE:
        found.update(numbers)
    return frozenset(n for n in found if not _fits(n, nominal))


def notes_after(name: str, operands: Sequence[Any], nominal: DType) -> Notes:
    """Of the value of NumPy's function `name`, whose operands are stand-ins and numbers."""
    if nominal.kind in "biu":
        return Notes(oversized=_oversized_after(name, operands, nominal))
    narrow = common_narrow(operands)
    if narrow is None:
        return NO_NOTES
    # Arithmetic on what is narrower is done in float32.
    is_exact = name in _KEEP_DIGITS and all(rounded(x, narrow) == x for x in operands if is_pythons(x))
    return Notes(narrow if is_exact else "float32")
