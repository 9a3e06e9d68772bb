"""Takes the calls that hold a container, checks them, and makes them again with plain arrays."""

from collections.abc import Callable
from typing import Any

import _cgemm

from .._libraries import Container, Library, kind_of
from .._operands import Shape, name_axes, name_operands, view_of
from .contents import open_container
from .labels import check_labels, labels_of
from .stored import Stored


def gemm(*arguments: Any, **options: Any) -> Any:
    operands, options = _open(*arguments, **options)
    if any(kind_of(x) is Library.DASK for x in operands):
        from .. import _dask

        return _call(_dask.gemm, operands, options)
    return _call(_cgemm.gemm, [x.read() if isinstance(x, Stored) else x for x in operands], options)


def explain(*arguments: Any, **options: Any) -> Any:
    operands, options = _open(*arguments, **options)
    return _call(_cgemm.explain, [x.stand_in() if isinstance(x, Stored) else x for x in operands], options)


def _call(function: Callable[..., Any], operands: list[Any], options: dict[str, Any]) -> Any:
    return function(*operands[:5], epilogue_args=operands[5:], **options)


def _open(
    a: Any,
    b: Any,
    alpha: Any = None,
    beta: Any = None,
    c: Any = None,
    *,
    epilogue_args: Any = (),
    **options: Any,
) -> tuple[list[Any], dict[str, Any]]:
    """The operands, with no file read yet, and the other arguments."""
    named = name_operands(a, b, alpha, beta, c, epilogue_args)
    # Neither the length nor the index of a Dask frame is known until it is computed.
    named = {name: x.compute() if kind_of(x) is Container.DASK_FRAME else x for name, x in named.items()}
    opened = {name: open_container(x, name) for name, x in named.items()}
    indices, shape = name_axes({name: _shape(x, name) for name, x in opened.items()})
    if (out := options.get("out")) is not None and (own := _shape(out, "out")) != shape:
        raise ValueError(f"out has shape {own}, but the result has shape {shape}")
    check_labels({name: labels_of(x, name) for name, x in named.items()}, indices, shape)
    return list(opened.values()), options


def _shape(x: Any, name: str) -> Shape:
    if x is None or isinstance(x, int | float | complex):
        return ()
    return tuple(x.shape if hasattr(x, "shape") else view_of(x, name).shape)
