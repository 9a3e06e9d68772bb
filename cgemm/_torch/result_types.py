"""What a call's types decide, found without its elements: the result's type, and an epilogue's formula."""

from collections.abc import Callable
from typing import Any

import _cgemm
import numpy as np
import torch
from torch import Tensor

from .._epilogue.formula import of_program
from .._epilogue.program import TYPE_NAMES
from .._epilogue.reducing import Unpacking, of_trace
from .._epilogue.tracing import Recording
from .schema import Operands

_NEED_DOUBLE = {torch.float64, torch.complex128, torch.int32, torch.uint32, torch.int64, torch.uint64}


def working_type(*types: torch.dtype) -> torch.dtype:
    """The type of intermediate values, which is at least float32."""
    is_double = not _NEED_DOUBLE.isdisjoint(types)
    if torch.complex64 in types or torch.complex128 in types:
        return torch.complex128 if is_double else torch.complex64
    return torch.float64 if is_double else torch.float32


def _coefficient(x: Any) -> Any:
    """Something real that counts as `x` does."""
    x = x.dtype if isinstance(x, Tensor) else x
    if isinstance(x, torch.dtype):
        is_narrow = x.is_floating_point and x.itemsize < 4
        return np.zeros((), "float32" if is_narrow else str(x).removeprefix("torch."))
    return {torch.SymBool: True, torch.SymInt: 1, torch.SymFloat: 1.0}.get(type(x), x)


def result_types(operands: Operands, out_dtype: Any, epilogue: Any) -> list[torch.dtype]:
    """A type may stand for a tensor."""
    a, b, alpha, beta, c, *arguments = (x.dtype if isinstance(x, Tensor) else x for x in operands)
    options = {"out_dtype": out_dtype, "epilogue": epilogue, "epilogue_args": arguments}
    _, *names = _cgemm._types(a, b, _coefficient(alpha), _coefficient(beta), c, **options)
    return [getattr(torch, name) for name in names]


def result_type(operands: Operands, out_dtype: Any, epilogue: Any) -> torch.dtype:
    return result_types(operands, out_dtype, epilogue)[0]


def trace_function(
    operands: Operands, out_dtype: Any, function: Callable[..., Any], ranks: tuple[int, int] = (2, 2)
) -> tuple[str, Any, Unpacking | None]:
    """The `epilogue` and `out_dtype` that stand for it, and what to do with any reductions' results.

    `ranks` are the factors'. Python's numbers among the arguments become part of the formula.
    """
    arguments = operands[5:]

    def with_numbers(total: Any, *arrays: Any) -> Any:
        rest = iter(arrays)
        return function(total, *(next(rest) if isinstance(x, Tensor | torch.dtype) else x for x in arguments))

    recording = Recording(with_numbers)
    arrays = (x for x in arguments if isinstance(x, Tensor | torch.dtype))
    dtype = result_type((*operands[:5], *arrays), out_dtype, recording)
    if not recording.ending:
        return of_program(*recording.latest()[:2]), dtype, None
    epilogue, unpacking = of_trace(recording.latest(), ranks, TYPE_NAMES.index("int64"))
    return epilogue, out_dtype, unpacking
