"""What torch.compile reads in place of `gemm`."""

from typing import Any

import _cgemm
import numpy as np
import torch
from torch import Tensor
from torch._C._dynamo.eval_frame import _FrameAction, _FrameExecStrategy, set_code_exec_strategy

from .._call.arguments import PARAMETERS, POSITIONAL
from .._composite import call as composite
from .._composite.in_torch import CgemmProduct
from .._composite.operator import factor_types
from .._composite.schema import call_composite, holds_tensors
from .._epilogue import tracing
from .._epilogue.reducing import Unpacking, as_matrices
from . import call, layers, routes, tensors
from .schema import Operands, call_operator

_NAMES = tuple(PARAMETERS)


def _are_integers(x: Any) -> bool:
    return isinstance(x, (tuple, list)) and all(type(item) is int for item in x)


def _gemm_in_graph(*arguments: Any, **options: Any) -> Any:
    """What the operator cannot express breaks the graph."""
    named = dict(zip(POSITIONAL, arguments, strict=False), **options)
    extras = named.get("epilogue_args")
    extras = () if extras is None else extras
    sizes = named.get("group_sizes")
    in_graph = (
        len(named) == len(arguments) + len(options)
        and all(name in _NAMES for name in options)
        and all(holds_tensors(named.get(name)) for name in ("a", "b"))
        and (sizes is None or isinstance(sizes, Tensor) or _are_integers(sizes))
        and (named.get("c") is None or isinstance(named["c"], Tensor))
        and not any(isinstance(named.get(name), np.ndarray) for name in ("alpha", "beta"))
        and isinstance(extras, (tuple, list))
        and all(isinstance(x, Tensor) or type(x) in (int, float, complex) for x in extras)
        and (len(extras) == 0 or callable(named.get("epilogue")))
        and all(named.get(name) is None for name in ("out", "stream", "progress"))
        # A graph enters a dual level without telling the operator, which would then drop the tangents.
        and (torch.autograd.forward_ad._current_level < 0 or torch._C._are_functorch_transforms_active())
    )
    if not in_graph:
        return _gemm_between_graphs(*arguments, **options)
    a, b, c = call.autocast(named["a"], named["b"], named.get("c"), named.get("out_dtype") is not None)
    operands: Operands = a, b, named.get("alpha"), named.get("beta"), c
    is_plain = sizes is None and isinstance(a, Tensor) and isinstance(b, Tensor)
    sizes = (
        torch.tensor(sizes, dtype=torch.int64, device="cpu") if isinstance(sizes, (tuple, list)) else sizes
    )
    if not callable(named.get("epilogue")):
        return call_operator(operands, named) if is_plain else call_composite(operands, sizes, named)
    described = [
        x.dtype if isinstance(x, Tensor) else x for x in (*factor_types(a, b), *operands[2:], *extras)
    ]
    traced = _trace(described, named.get("out_dtype"), named["epilogue"], (a.ndim, b.ndim))
    if traced is None or not (is_plain or traced[2] is None):
        return _gemm_between_graphs(*arguments, **options)
    formula, out_dtype, unpacking = traced
    operands = *operands, *[x for x in extras if isinstance(x, Tensor)]
    named = {**named, "epilogue": None, "out_dtype": out_dtype}
    if unpacking is None:
        return (
            call_operator(operands, named, formula)
            if is_plain
            else call_composite(operands, sizes, named, formula)
        )
    return Unpacking(*unpacking).apply(call_operator(as_matrices(operands, torch.is_tensor), named, formula))


def _trace(described: list[Any], out_dtype: Any, epilogue: Any, ranks: tuple[int, int]) -> Any:
    """These need not be constants, so they are read from this frame and not passed."""
    return _trace_for_caller()


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _trace_for_caller() -> tuple[str, Any, Any] | None:
    """After any failure the call runs between graphs, where a mistake of the user's is reported as usual."""
    try:
        from .guards import trace_and_guard  # A later PyTorch may lack what it imports.

        return trace_and_guard()
    except Exception:
        return None


def _gemm_between_graphs(*arguments: Any, **options: Any) -> Any:
    return _cgemm.gemm(*arguments, **options)


def substitute_in_graphs() -> None:
    global _gemm_between_graphs
    # Between graphs the compiler takes over every Python frame, even those that the C function calls.
    call.gemm, _gemm_between_graphs, tracing.trace = map(
        torch.compiler.disable, (call.gemm, _gemm_between_graphs, tracing.trace)
    )
    composite.gemm = torch.compiler.disable(composite.gemm)
    # And those that autograd calls. Unlike a wrapper, a mark on their code adds nothing to a call.
    nodes = layers.CgemmLayer, layers.CgemmAutocastLayer, routes.CgemmGemm, routes.CgemmReduce, CgemmProduct
    for function in (
        tensors.torch_parts,
        tensors.has_tangent,
        layers.offer,
        *(node.backward for node in nodes),
    ):
        set_code_exec_strategy(function.__code__, _FrameExecStrategy(_FrameAction.SKIP, _FrameAction.SKIP))
    torch.compiler.substitute_in_graph(_cgemm.gemm)(_gemm_in_graph)
