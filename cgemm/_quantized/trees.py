"""Makes `Quantized` one of JAX's pytrees, so that it can be an argument of `jit`, `vmap` and `scan`."""

import functools
from types import ModuleType
from typing import Any

from .array import Quantized
from .parts import Parts


def _flatten(x: Quantized) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    return (*x._parts[:4], x._order), x._parts[4:]


def _unflatten(settings: tuple[Any, ...], leaves: Any) -> Quantized:
    """A transform may have added or removed leading axes."""
    (values, scales, zeros, places, order), (format, block, axes) = leaves, settings
    added = getattr(values, "ndim", len(axes)) - len(axes)
    if added < 0 and axes[:-added] != tuple(range(-added)):
        raise ValueError("this Quantized has its leading axes transposed, so JAX cannot map over them")
    axes = (*range(added), *(axis + added for axis in axes[max(-added, 0) :]))
    return Quantized._of(Parts(values, scales, zeros, places, format, block, axes), order)


@functools.cache  # JAX refuses a second registration.
def register(jax: ModuleType) -> None:
    jax.tree_util.register_pytree_node(Quantized, _flatten, _unflatten)
