"""Applies the shape rule of csrc/core/product.c to sizes that may be unknown or symbolic."""

import math
from collections.abc import Callable
from typing import Any

import _cgemm

# An array's axes: the result's by their positions, and K.
Index = tuple[int, ...]
DEPTH = -1

# Dask marks an unknown size with NaN, and PyTorch with a SymInt.
Shape = tuple[Any, ...]


def _agree(size: float, other: float) -> bool:
    return size == other or math.isnan(size) or math.isnan(other)


def _broadcast(size: float, other: float) -> float | None:
    return other if size == 1 else size if other == 1 or _agree(size, other) else None


def product_shape(a: Shape, b: Shape, broadcast: Callable[[Any, Any], Any] = _broadcast) -> Shape:
    """Only sizes that meet are compared. `broadcast` joins two along the batch, or gives None."""
    if not (a and b):
        raise ValueError(f"a has shape {a} and b has shape {b}: a scalar factor goes in alpha")
    *made, (i, j) = _cgemm._axes(len(a), len(b))
    if not _agree(a[i], b[j]):
        raise ValueError(f"a has shape {a} and b has shape {b}: the inner sizes {a[i]} and {b[j]} differ")
    shape = tuple(a[i] if j < 0 else b[j] if i < 0 else broadcast(a[i], b[j]) for i, j in made)
    if any(size is None for size in shape):
        raise ValueError(f"a has shape {a} and b has shape {b}: their batch axes do not broadcast")
    return shape


def name_axes(shapes: dict[str, Shape]) -> tuple[dict[str, Index], Shape]:
    """Checks the shapes, and returns each operand's index and the result's shape."""
    (_, a), (_, b), *addends = shapes.items()
    shape = product_shape(a, b)
    axes = tuple(range(len(shape)))
    of_a, of_b = zip(*_cgemm._axes(len(a), len(b)), strict=True)
    indices = {
        name: tuple((*axes, DEPTH)[sources.index(axis)] for axis in range(len(shapes[name])))
        for name, sources in [("a", of_a), ("b", of_b)]
    }
    for name, own in addends:
        if name in ("alpha", "beta") and own:
            raise ValueError(f"{name} must be a number or a 0-d array, but has shape {own}")
        pairs = zip(own[::-1], shape[::-1], strict=False)
        if len(own) > len(shape) or not all(size == 1 or _agree(size, other) for size, other in pairs):
            raise ValueError(f"{name} has shape {own}, which does not broadcast to the result's {shape}")
        indices[name] = axes[len(axes) - len(own) :]
    return indices, shape
