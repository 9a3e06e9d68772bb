"""Sends the calls that PyTorch must see, for gradients or for compiling, to the custom operator."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

import _cgemm
import numpy as np
import torch
from torch import Tensor

from .._call.arguments import PARAMETERS, POSITIONAL
from .._epilogue import tracing
from .operator import result_type
from .schema import multiply
from .tensors import refuse_tangent, without_names

_NUMBERS = type(None), int, float, complex, torch.SymInt, torch.SymFloat
_NAMES = tuple(PARAMETERS)


def _call_operator(**given: Any) -> Tensor:
    """`cgemm.gemm` for tensors that require gradients, or that stand for others while a graph is made."""
    a, b, alpha, beta, c = (given.get(name) for name in POSITIONAL)
    epilogue, out_dtype = given.get("epilogue"), given.get("out_dtype")
    for name, is_given in [
        ("an epilogue that is a function", callable(epilogue)),
        ("out", given.get("out") is not None),
        ("epilogue_args", bool(given.get("epilogue_args"))),
        ("progress", bool(given.get("progress"))),
    ]:
        if is_given:
            remedy = (
                'pass a name, as in epilogue="gelu"' if name.startswith("an epilogue") else "leave it out"
            )
            raise TypeError(
                f"gemm cannot be differentiated or exported with {name}: {remedy}, or, if no gradient is "
                "needed, detach the tensors or call it under torch.no_grad()"
            )
    if not isinstance(epilogue, str | None):
        raise TypeError(f"epilogue must be a name or a function, not {type(epilogue).__name__}")
    for name, x in given.items():
        if name in POSITIONAL and isinstance(x, Tensor):
            refuse_tangent(x, name)  # The operator would pass for a constant.
    _check_owner([x for x in (a, b, c, alpha, beta) if not isinstance(x, _NUMBERS)])
    operands: tuple[Any, ...] = _tensor(a), _tensor(b)
    operands += tuple(x if isinstance(x, _NUMBERS) else _tensor(x) for x in (alpha, beta))
    if type(c) in (bool, int, float, complex):  # As a tensor it will have a width, which must not count.
        out_dtype = result_type(*operands, c, out_dtype=out_dtype, epilogue=epilogue)
    operands += (None if c is None else _tensor(c),)
    device, stream, memory_limit = given.get("device"), given.get("stream"), given.get("memory_limit")
    with contextlib.nullcontext() if stream is None else _ordered_with(stream, operands):
        return multiply(
            *operands,
            out_dtype=_dtype(out_dtype),
            conj_a=bool(given.get("conj_a")),
            conj_b=bool(given.get("conj_b")),
            epilogue=epilogue,
            precision=given.get("precision"),
            run_on=None if device is None else str(device),
            run_with=given.get("kernel"),
            memory_limit=None if memory_limit is None else int(min(memory_limit, sys.maxsize)),
        )


def _on_gpu(x: Any) -> bool:
    return bool(x.is_cuda if isinstance(x, Tensor) else _cgemm.TensorView(x).device != "cpu")


def _check_owner(operands: list[Any]) -> None:
    if all(isinstance(x, Tensor) for x in operands):
        return
    jax = sys.modules.get("jax")
    owners = [x for x in operands if _on_gpu(x)]
    owners += [x for x in operands if isinstance(x, Tensor) or (jax and isinstance(x, jax.Array))]
    if not isinstance(owners[0], Tensor):
        owner = type(owners[0])
        raise TypeError(
            f"the result would be like the operand of type {owner.__module__}.{owner.__name__}, which cannot "
            "carry gradients: make that a PyTorch tensor"
        )


def _tensor(x: Any) -> Tensor:
    if isinstance(x, Tensor):
        return without_names(x)
    # PyTorch takes neither negative strides nor foreign byte order, so it gets a plain copy.
    view = _cgemm.TensorView(x)
    if _on_gpu(view):
        return torch.from_dlpack(_cgemm.to_device(view, view.device))
    plain = np.asarray(view.__array__(copy=True), view.dtype.newbyteorder("="), order="C")
    return torch.from_dlpack(_cgemm.TensorView(plain))


def _dtype(dtype: Any) -> Any:
    if dtype is None or isinstance(dtype, torch.dtype):
        return dtype
    name = dtype.rpartition(".")[2] if isinstance(dtype, str) else None  # As from str(tensor.dtype).
    return getattr(torch, name if name and name in _cgemm._type_names else np.dtype(dtype).name)


@contextlib.contextmanager
def _ordered_with(stream: Any, operands: tuple[Any, ...]) -> Iterator[None]:
    """The operator runs on the current stream, as autograd expects, but takes its turn in `stream` too."""
    device = next((x.device for x in operands if isinstance(x, Tensor) and x.is_cuda), None)
    if device is None:
        yield
        return
    handle, current = _cgemm._stream_handle(stream), torch.cuda.current_stream(device)
    given = torch.cuda.default_stream(device) if handle == 1 else torch.cuda.ExternalStream(handle, device)
    current.wait_stream(given)
    yield
    given.wait_stream(current)


def _gemm_in_graph(*arguments: Any, **options: Any) -> Any:
    """What torch.compile reads in place of `gemm`. What the operator cannot express breaks the graph."""
    named = dict(zip(POSITIONAL, arguments, strict=False), **options)
    in_graph = (
        len(named) == len(arguments) + len(options)
        and all(name in _NAMES for name in options)
        and all(isinstance(named.get(name), Tensor) for name in ("a", "b"))
        and (named.get("c") is None or isinstance(named["c"], Tensor))
        and not any(isinstance(named.get(name), np.ndarray) for name in ("alpha", "beta"))
        and not callable(named.get("epilogue"))
        and all(named.get(name) is None for name in ("out", "stream", "progress"))
    )
    return _call_operator(**named) if in_graph else _gemm_between_graphs(*arguments, **options)


def _gemm_between_graphs(*arguments: Any, **options: Any) -> Any:
    return _cgemm.gemm(*arguments, **options)


gemm = _call_operator


def substitute_in_graphs() -> None:
    global gemm, _gemm_between_graphs
    # Between graphs the compiler takes over every Python frame, even those that the C function calls.
    gemm, _gemm_between_graphs, tracing.trace = map(
        torch.compiler.disable, (gemm, _gemm_between_graphs, tracing.trace)
    )
    torch.compiler.substitute_in_graph(_cgemm.gemm)(_gemm_in_graph)
