"""The types of an epilogue's values: the one that NumPy would give each, and the one it is computed in.

They differ where the sum is concerned, which is not yet wrapped or rounded to the type of `a @ b`.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .program import BOOL, FLOAT32, FLOAT64, INT64, TYPE_NAMES, DType, Number, Program, working_type

_TINIEST, _LARGEST = float(np.finfo(FLOAT32).tiny), float(np.finfo(FLOAT32).max)


class Typing(NamedTuple):
    """A type here may also be the class of a Python number, which takes the type of what it meets."""

    computed: Any
    nominal: Any  # NumPy's.
    has_width: bool = True  # False for bools, Python's numbers, and integers made of those alone.
    needs_double: bool = False  # For a Python integer outside float32's range, should it meet a float.


def constant_typing(x: Any) -> Typing | None:
    """None for what is not a number."""
    dtype: Any
    if isinstance(x, np.generic | np.ndarray):
        if x.ndim or not (x.dtype.kind in "biufc" or x.dtype.name in TYPE_NAMES):
            return None
        dtype = _standard(x.dtype)
        return Typing(dtype, dtype, dtype != BOOL)
    if not isinstance(x, Number):
        return None
    dtype = BOOL if type(x) is bool else next(t for t in (int, float, complex) if isinstance(x, t))
    if dtype is int:
        return Typing(int, int, False, abs(x) > _LARGEST)
    if _escapes_float32(x.real) or _escapes_float32(x.imag):
        dtype = np.dtype(dtype)
    return Typing(dtype, dtype, False)


def _standard(dtype: DType) -> DType:
    """The floats of ml_dtypes promote as float32 does, and long doubles as doubles."""
    if dtype.kind in "biu":
        return dtype.newbyteorder("=")
    if dtype.kind == "c":
        return np.dtype("complex64" if dtype.itemsize == 8 else "complex128")
    return FLOAT32 if dtype.itemsize <= 4 else FLOAT64


def _escapes_float32(x: float) -> bool:
    return 0 < abs(x) < _TINIEST or _LARGEST < abs(x) < math.inf


def result_typing(computed: DType, nominal: DType, operands: Sequence[Typing]) -> Typing:
    """Of a value that has been computed. Only an integer has two types."""
    if computed.kind in "iu" and nominal.kind in "biu":
        return Typing(computed, nominal, any(x.has_width for x in operands))
    return Typing(computed, computed, computed != BOOL)


def _reconcile(real: DType, computed: DType, nominal: DType, operands: Sequence[Typing]) -> DType:
    """What to compute in, from the promotions of the operands' two types."""
    if computed.kind in "biu":
        return computed
    if nominal.kind in "biu":  # An int64 sum beside uint64, where `a @ b` is unsigned.
        return nominal
    if any(x.needs_double for x in operands):
        return working_type(nominal, FLOAT64)
    # A sum of 8-bit factors meets Python's numbers in the precision that the type rules give it.
    narrow = all(isinstance(x.nominal, type) or np.can_cast(x.nominal, "complex64") for x in operands)
    if narrow and any(x.computed != x.nominal for x in operands):
        nominal = np.dtype("complex64") if nominal.kind == "c" else FLOAT32
    return working_type(nominal, real)


def _with_default(integer: DType, nominal: DType, operands: Sequence[Typing]) -> DType:
    """Python's integers, alone or beside bools, are of the default type."""
    is_default = nominal == INT64 and all(x.nominal is int or x.nominal == BOOL for x in operands)
    return integer if is_default else nominal


@functools.cache
def loop_types(real: DType, integer: DType, ufunc: np.ufunc, *operands: Typing) -> tuple[list[DType], DType]:
    """The types to which the operands are converted, and the nominal type of the result."""
    computed = ufunc.resolve_dtypes((*(x.computed for x in operands), None))
    try:
        nominal = ufunc.resolve_dtypes((*(x.nominal for x in operands), None))
    except TypeError:  # NumPy does not subtract bools, but a sum of them is a count.
        nominal = computed
    pairs = zip(computed[:-1], nominal[:-1], strict=True)
    return [_reconcile(real, *pair, operands) for pair in pairs], _with_default(
        integer, nominal[-1], operands
    )


def common_typing(program: Program, operands: Sequence[Typing]) -> Typing:
    """Of a value that is chosen from among the operands."""
    computed, nominal = (
        np.result_type(*(t() if isinstance(t, type) else t for t in types))
        for types in ([x.computed for x in operands], [x.nominal for x in operands])
    )
    computed = _reconcile(program.real, computed, nominal, operands)
    return result_typing(computed, _with_default(program.integer, nominal, operands), operands)
