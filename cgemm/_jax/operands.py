"""A call's arguments, as JAX's primitives take them.

Throughout this package, operands are (a, b, alpha, beta, c, *epilogue_args). Each is an array of JAX's or
None, but that alpha and beta may be numbers.
"""

import functools
from collections.abc import Iterable
from typing import Any, NamedTuple

import _cgemm
import jax
import numpy as np

from .._call.arguments import POSITIONAL
from .._call.shapes import Shape, name_axes

Operands = tuple[Any, ...]


class Options(NamedTuple):
    """With gemm's names. The epilogue is a name, a formula, or a Reducing, which may have no `out_dtype`."""

    out_dtype: Any
    epilogue: str | None = None
    conj_a: bool = False
    conj_b: bool = False
    precision: str | None = None
    kernel: str | None = None
    memory_limit: float | None = None

    def for_product(self, dtype: Any, **changes: Any) -> "Options":
        """Those for another product that the call leads to."""
        return self._replace(out_dtype=dtype, epilogue=None, kernel=None)._replace(**changes)


# What a primitive keeps of each operand: None, ARRAY, or a number, and text that tells 1 from 1.0.
Slots = tuple[Any, ...]
ARRAY = "array"


def is_number(x: Any) -> bool:
    return isinstance(x, int | float | complex | np.generic)


def is_array(x: Any) -> bool:
    return x is not None and not is_number(x)


def split(operands: Operands) -> tuple[Slots, list[Any]]:
    slots = (x if x is None else (x, f"{type(x).__name__} {x}") if is_number(x) else ARRAY for x in operands)
    return tuple(slots), [x for x in operands if is_array(x)]


def join(slots: Slots, arrays: Iterable[Any]) -> Operands:
    rest = iter(arrays)
    return tuple(next(rest) if slot == ARRAY else slot and slot[0] for slot in slots)


def operand_name(position: int) -> str:
    return POSITIONAL[position] if position < 5 else f"epilogue_args[{position - 5}]"


def result_shape(operands: Operands) -> Shape:
    """Checks all the shapes."""
    return name_axes({operand_name(i): x.shape for i, x in enumerate(operands) if is_array(x)})[1]


@functools.cache
def _stand_in(dtype: Any) -> Any:
    """A coefficient counts by its value, and this one's is not known: it may be past float32's range."""
    return np.full((), 1e300 if dtype in (np.float64, np.complex128) else 1, dtype)


def with_stand_ins(operands: Operands) -> dict[str, Any]:
    """Arguments from which the C module finds the types."""
    found = [_stand_in(x.dtype) if is_array(x) else x for x in operands]
    found[:2] = (x.reshape(1, 1) for x in found[:2])
    return dict(zip(POSITIONAL, found, strict=False), epilogue_args=found[5:])


def result_types(operands: Operands, options: Options) -> list[Any]:
    _, *names = _cgemm._types(**with_stand_ins(operands), **options._asdict())
    return [np.dtype(name) for name in names]


def working_type(*types: Any) -> Any:
    """The type of intermediate values: at least float32, and no wider than JAX has."""
    narrowest = (np.dtype(x) for x in types if np.dtype(x).itemsize >= 4)
    return jax.dtypes.canonicalize_dtype(np.result_type(np.float32, *narrowest))
