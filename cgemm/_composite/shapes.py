"""The shapes and types of such a call, for operands whose memory the C module cannot read."""

from collections.abc import Callable
from typing import Any

import _cgemm
import numpy as np

from .._call.arguments import call_with
from .._call.shapes import DEPTH, Index, Shape, name_axes
from .._epilogue.ending import Ending

_OWN_TYPES = "float16", "bfloat16", "float64"


def shape_of(x: Any) -> Shape:
    return () if x is None else tuple(x.shape if hasattr(x, "shape") else np.shape(x))


def type_beside(other: Any) -> str:
    """The type that a `Quantized` is expanded to, for its product with `other`."""
    dtype = getattr(other, "dtype", None)
    name = dtype.name if isinstance(dtype, np.dtype) else str(dtype).removeprefix("torch.")
    return "float64" if name == "complex128" else name if name in _OWN_TYPES else "float32"


def name_grouped_axes(shapes: dict[str, Shape], sizes: Any) -> tuple[dict[str, Index], Shape]:
    """As `name_axes`. `sizes` is None, or on the host. Where they cut the rows, the groups are axis 2."""
    if sizes is None:
        return name_axes(shapes)
    placeholders = (np.broadcast_to(np.float32(1), shape) for shape in shapes.values())
    call_with(_cgemm.explain, *placeholders, epilogue=lambda d, *_: d, group_sizes=sizes, device="cpu")
    (_, a), (_, b), *addends = shapes.items()
    if len(b) == 2:
        indices = {name: (0, 1, 2)[3 - len(own) :] for name, own in addends}
        return {"a": (1, DEPTH), "b": (DEPTH, 2), "group_sizes": (0,)} | indices, (len(sizes), a[0], b[1])
    indices = {name: (2, 0, 1)[3 - len(own) :] for name, own in addends}
    return {"a": (0, DEPTH), "b": (2, DEPTH, 1), "group_sizes": (2,)} | indices, (a[0], b[2])


def check_grouped_ending(ending: Ending | None) -> None:
    """For groups that cut the rows."""
    if ending and ending.axes(2, 2) != (-1,):
        raise TypeError("epilogue reduces along the rows, which group_sizes cuts: only axis 1 can be reduced")


def map_results(function: Callable[..., Any], *results: Any) -> Any:
    """Over arrays, or the same nested tuples of them."""
    if isinstance(results[0], tuple):
        return tuple(map_results(function, *items) for items in zip(*results, strict=True))
    return function(*results)
