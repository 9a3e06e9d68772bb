"""Takes the calls with a `Quantized` or with groups that the C module cannot make by itself."""

from collections.abc import Callable
from typing import Any

import _cgemm
import numpy as np

from .._call.arguments import call_with, take_operands
from .._containers.contents import contents_of, holds_container, open_container
from .._containers.labels import check_labels, compare_labels, labels_of
from .._libraries.classes import Container, Library, kind_of
from .._libraries.stored import Stored
from .._quantized.array import Quantized
from .shapes import name_grouped_axes, shape_of


def gemm(**given: Any) -> Any:
    named, sizes = take_operands(given), given.pop("group_sizes", None)
    if any(map(holds_container, (*named.values(), sizes))):
        named, sizes = _open(named, sizes)
        if not _holds(Library.DASK, *named.values(), sizes):
            return _call(_cgemm.gemm, named, sizes, given, Stored.read)
    if _holds(Library.DASK, *named.values(), sizes):
        from . import lazy

        return lazy.gemm(named, sizes, given)
    if _holds(Library.JAX_TRACER, *named.values(), sizes):
        from . import in_jax

        return in_jax.gemm(named, sizes, given)
    from . import in_torch, operator  # noqa: F401  Importing it implements the operator.

    return in_torch.gemm(named, sizes, given)


def explain(**given: Any) -> Any:
    """Some operand is a container."""
    named, sizes = _open(take_operands(given), given.pop("group_sizes", None))
    return _call(_cgemm.explain, named, sizes, given, Stored.placeholder)


def _holds(library: Library, *operands: Any) -> bool:
    parts = (part for x in operands for part in (x._parts[:4] if isinstance(x, Quantized) else (x,)))
    return any(kind_of(x) is library for x in parts)


def _call(
    function: Callable[..., Any],
    named: dict[str, Any],
    sizes: Any,
    options: dict[str, Any],
    read: Callable[[Stored], Any],
) -> Any:
    operands = (read(x) if isinstance(x, Stored) else x for x in named.values())
    return call_with(function, *operands, group_sizes=sizes, **options)


def _open(named: dict[str, Any], sizes: Any) -> tuple[dict[str, Any], Any]:
    """The operands as arrays, with their labels checked and no file read yet."""
    named = {name: x.compute() if kind_of(x) is Container.DASK_FRAME else x for name, x in named.items()}
    opened = {name: open_container(x, name) for name, x in named.items()}
    of_sizes = labels_of(sizes, "group_sizes")
    sizes = contents_of(sizes, "group_sizes") if holds_container(sizes) else sizes
    known = None if sizes is None else np.zeros(shape_of(sizes), int)
    indices, shape = name_grouped_axes({name: shape_of(x) for name, x in opened.items()}, known)
    axes, shape = {name: labels_of(x, name) for name, x in named.items()}, (*shape, *shape_of(sizes))
    check_labels(axes, indices, shape)
    # Their index may have the name of the rows' index, as a groupby leaves it.
    compare_labels(axes | {"group_sizes": of_sizes}, indices, shape)
    return opened, sizes
