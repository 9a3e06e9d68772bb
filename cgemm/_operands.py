"""A call's operands by name, and which of their axes meet, for calls that Python sees before C does."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import _cgemm

# An array's axes: the result's by their positions, and K.
Index = tuple[int, ...]
DEPTH = -1

# Dask marks an unknown size with NaN.
Shape = tuple[float, ...]


def name_operands(
    a: Any, b: Any, alpha: Any, beta: Any, c: Any, arguments: Sequence[Any] | None
) -> dict[str, Any]:
    named = {"a": a, "b": b, "alpha": alpha, "beta": beta, "c": c}
    return named | {f"epilogue_args[{i}]": x for i, x in enumerate(arguments or ())}


def view_of(x: Any, name: str) -> _cgemm.TensorView:
    """`TensorView(x)`, with the operand's own name in an error."""
    try:
        return _cgemm.TensorView(x)
    except (TypeError, ValueError) as error:
        if not str(error).startswith("x "):
            raise
        raise type(error)(name + str(error).removeprefix("x")) from None


def _agree(size: float, other: float) -> bool:
    return size == other or math.isnan(size) or math.isnan(other)


def name_axes(shapes: dict[str, Shape]) -> tuple[dict[str, Index], Shape]:
    """Checks the shapes, and returns each operand's index and the result's shape."""
    (_, a), (_, b), *addends = shapes.items()
    if not (a and b):
        raise ValueError(f"a has shape {a} and b has shape {b}: a scalar factor goes in alpha")
    depths = a[-1], b[-min(2, len(b))]
    if not _agree(*depths):
        raise ValueError(
            f"a has shape {a} and b has shape {b}: the inner sizes {depths[0]} and {depths[1]} differ"
        )
    batches = list(itertools.zip_longest(a[-3::-1], b[-3::-1], fillvalue=1))[::-1]
    if not all(1 in pair or _agree(*pair) for pair in batches):
        raise ValueError(f"a has shape {a} and b has shape {b}: their batch axes do not broadcast")

    rows, columns = a[-2:-1], b[-1:] if len(b) > 1 else ()
    shape = (*(other if size == 1 else size for size, other in batches), *rows, *columns)
    axes, rank = tuple(range(len(shape))), len(batches)
    indices = {
        "a": (*axes[rank - len(a[:-2]) : rank + len(rows)], DEPTH),
        "b": (*axes[rank - len(b[:-2]) : rank], DEPTH, *axes[rank + len(rows) :]),
    }
    for name, own in addends:
        if name in ("alpha", "beta") and own:
            raise ValueError(f"{name} must be a number or a 0-d array, but has shape {own}")
        pairs = zip(own[::-1], shape[::-1], strict=False)
        if len(own) > len(shape) or not all(size == 1 or _agree(size, other) for size, other in pairs):
            raise ValueError(f"{name} has shape {own}, which does not broadcast to the result's {shape}")
        indices[name] = axes[len(axes) - len(own) :]
    return indices, shape
