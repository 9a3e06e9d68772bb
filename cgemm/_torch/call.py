"""Takes the calls that PyTorch must see: for gradients, autocast, transforms, dispatch modes or compiling."""

import contextlib
import math
import sys
from collections.abc import Iterator
from typing import Any

import _cgemm
import numpy as np
import torch
from torch import Tensor

from .._epilogue.activations import ACTIVATIONS
from .._epilogue.numbers import is_pythons
from .._epilogue.reducing import as_matrices
from . import operator, routes  # noqa: F401  Importing it implements the operator.
from .result_types import result_type, trace_function, working_type
from .schema import Operands, Options, torch_type
from .tensors import PLAIN_CLASSES, autocast_type, has_names, torch_makes_a_graph, without_names

_NUMBERS = type(None), int, float, complex, torch.SymInt, torch.SymFloat
_FLOAT32 = torch.finfo(torch.float32)


def gemm(
    a: Any,
    b: Any,
    alpha: Any = None,
    beta: Any = None,
    c: Any = None,
    *,
    epilogue_args: Any = (),
    out: Any = None,
    stream: Any = None,
    progress: Any = None,
    **options: Any,
) -> Any:
    """The C module has checked the options."""
    is_autocasting = torch._C._is_any_autocast_enabled()
    if is_autocasting:
        a, b, c = autocast(a, b, c, out is not None or "out_dtype" in options)
    if is_autocasting and not routes.is_intercepted():
        others = {"epilogue_args": epilogue_args, "out": out, "stream": stream, "progress": progress}
        result = _cgemm._gemm_here(a, b, alpha, beta, c, **others, **options)
        if result is not NotImplemented:
            return result
    operands = a, b, alpha, beta, c, *epilogue_args
    if out is not None or progress or not _are_ready(operands):
        if out is not None or progress or not isinstance(_owner(operands), Tensor):
            return _gemm_unseen(operands, options | {"out": out, "stream": stream, "progress": progress})
        operands = _as_tensors(operands)
    epilogue, out_dtype, unpacking = options.get("epilogue"), options.get("out_dtype"), None
    if epilogue is not None and (epilogue_args or type(epilogue) is not str or epilogue not in ACTIVATIONS):
        if callable(epilogue):
            options["epilogue"], options["out_dtype"], unpacking = trace_function(
                operands, out_dtype, epilogue, (operands[0].ndim, operands[1].ndim)
            )
            operands = *operands[:5], *(x for x in operands[5:] if isinstance(x, Tensor))
        else:
            result_type(operands, None, epilogue)  # Says what is wrong with it.
    if is_pythons(c):  # As a tensor it has a width, which must not count.
        if not callable(epilogue):
            options["out_dtype"] = result_type(operands, out_dtype, epilogue)
        operands = *operands[:4], _number_as_tensor(c, operands, out_dtype), *operands[5:]
    if unpacking:
        with _ordered_with(stream, operands):
            return unpacking.apply(routes.multiply(as_matrices(operands, torch.is_tensor), options))
    if stream is None:
        return routes.multiply(operands, options)
    with _ordered_with(stream, operands):
        return routes.multiply(operands, options)


def autocast(a: Any, b: Any, c: Any, has_result_type: bool) -> tuple[Any, Any, Any]:
    """As for `torch.addmm`. Converting `c` only keeps it from widening the result."""

    def convert(x: Any) -> Any:
        return x.to(dtype) if isinstance(x, Tensor) and (dtype := autocast_type(x)) else x

    return convert(a), convert(b), c if has_result_type else convert(c)


def _are_ready(operands: Operands) -> bool:
    """Whether `_as_tensors` would leave them as they are, as in the common call."""
    for position, x in enumerate(operands):
        if type(x) in PLAIN_CLASSES:
            if has_names(x):
                return False
        elif not (1 < position < 5 if x is None else position in (2, 3) and is_pythons(x)):
            return False
    return True


def _as_tensors(operands: Operands) -> Operands:
    a, b, alpha, beta, c, *arguments = operands
    return (
        as_tensor(a),
        as_tensor(b),
        *(x if isinstance(x, _NUMBERS) else as_tensor(x) for x in (alpha, beta)),
        c if c is None or is_pythons(c) else as_tensor(c),
        *(x if is_pythons(x) else as_tensor(x) for x in arguments),
    )


def _number_as_tensor(c: Any, operands: Operands, out_dtype: Any) -> Tensor:
    """Made on the device, so that a graph can capture it, and no wider than the sums that it is added to."""
    owner, dtype = _owner(operands), torch_type(np.result_type(c))
    types = [x.dtype for x in operands[:4] if isinstance(x, Tensor)]
    wide = working_type(*types, torch_type(out_dtype) or torch.float32)
    has_floats = any(x.is_floating_point or x.is_complex for x in types[:2])
    is_in_range = all(
        x == 0 or not math.isfinite(x) or _FLOAT32.tiny <= abs(x) <= _FLOAT32.max for x in (c.real, c.imag)
    )
    if has_floats and is_in_range and wide.to_real() == torch.float32:
        dtype = torch.complex64 if isinstance(c, complex) else torch.float32
    return torch.full((), c, dtype=dtype, device=owner.device)


def _gemm_unseen(operands: Operands, options: Options) -> Any:
    """For what the operator cannot express. A mode that only watches must do without seeing it."""
    if not (torch._C._is_tracing() or torch_makes_a_graph()):
        result = _cgemm._gemm_here(*operands[:5], epilogue_args=operands[5:], **options)
        if result is not NotImplemented:
            return result
    if options["out"] is None and not options["progress"]:
        owner = type(_owner(operands))
        raise TypeError(
            f"the result would be like the operand of type {owner.__module__}.{owner.__name__}, which cannot "
            "carry gradients: make that a PyTorch tensor"
        )
    name = "progress" if options["out"] is None else "out"
    raise TypeError(
        f"cgemm cannot be differentiated, transformed or exported with {name}: leave it out, or, if no "
        "gradient is needed, pass plain tensors that are detached or call it under torch.no_grad()"
    )


def _on_gpu(x: Any) -> bool:
    return bool(x.is_cuda if isinstance(x, Tensor) else _cgemm.TensorView(x).device != "cpu")


def _owner(operands: Operands) -> Any:
    """The operand whose library the result belongs to."""
    a, b, alpha, beta, c, *arguments = operands
    arrays = [x for x in (a, b, c, *arguments, alpha, beta) if not isinstance(x, _NUMBERS)]
    jax = sys.modules.get("jax")
    owners = [x for x in arrays if _on_gpu(x)]
    owners += [x for x in arrays if isinstance(x, Tensor) or (jax and isinstance(x, jax.Array))]
    return owners[0]


def as_tensor(x: Any) -> Tensor:
    if isinstance(x, Tensor):
        return without_names(x)
    # PyTorch takes neither negative strides nor foreign byte order, so it gets a plain copy.
    view = _cgemm.TensorView(x)
    if _on_gpu(view):
        return torch.from_dlpack(_cgemm.to_device(view, view.device))
    plain = np.asarray(view.__array__(copy=True), view.dtype.newbyteorder("="), order="C")
    return torch.from_dlpack(_cgemm.TensorView(plain))


@contextlib.contextmanager
def _ordered_with(stream: Any, operands: tuple[Any, ...]) -> Iterator[None]:
    """The operator runs on the current stream, as autograd expects, but takes its turn in `stream` too."""
    device = next((x.device for x in operands if isinstance(x, Tensor) and x.is_cuda), None)
    if device is None or stream is None:
        yield
        return
    handle, current = _cgemm._stream_handle(stream), torch.cuda.current_stream(device)
    given = torch.cuda.default_stream(device) if handle == 1 else torch.cuda.ExternalStream(handle, device)
    current.wait_stream(given)
    yield
    given.wait_stream(current)
