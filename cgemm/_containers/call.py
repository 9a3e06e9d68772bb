"""Takes the calls that hold a container, checks them, and makes them again with plain arrays."""

from typing import Any

import _cgemm

from .._call.arguments import call_with, take_operands, view_of
from .._call.shapes import Shape, name_axes
from .._libraries.classes import Container, Library, kind_of
from .._libraries.stored import Stored
from .contents import open_container
from .labels import check_labels, labels_of


def gemm(**given: Any) -> Any:
    operands = _open(take_operands(given), given)
    if any(kind_of(x) is Library.DASK for x in operands):
        from .._dask import call

        return call_with(call.gemm, *operands, **given)
    return call_with(_cgemm.gemm, *(x.read() if isinstance(x, Stored) else x for x in operands), **given)


def explain(**given: Any) -> Any:
    opened = _open(take_operands(given), given)
    return call_with(
        _cgemm.explain, *(x.placeholder() if isinstance(x, Stored) else x for x in opened), **given
    )


def _open(named: dict[str, Any], options: dict[str, Any]) -> list[Any]:
    """The operands as arrays, with no file read yet."""
    # Neither the length nor the index of a Dask frame is known until it is computed.
    named = {name: x.compute() if kind_of(x) is Container.DASK_FRAME else x for name, x in named.items()}
    opened = {name: open_container(x, name) for name, x in named.items()}
    indices, shape = name_axes({name: _shape(x, name) for name, x in opened.items()})
    out = (
        None if callable(options.get("epilogue")) else options.get("out")
    )  # A function may reduce the shape.
    if out is not None and (own := _shape(out, "out")) != shape:
        raise ValueError(f"out has shape {own}, but the result has shape {shape}")
    check_labels({name: labels_of(x, name) for name, x in named.items()}, indices, shape)
    return list(opened.values())


def _shape(x: Any, name: str) -> Shape:
    if x is None or isinstance(x, int | float | complex):
        return ()
    return tuple(x.shape if hasattr(x, "shape") else view_of(x, name).shape)
