"""Lowers a product to the custom call of csrc/xla."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import _cgemm
import jax
from jax.interpreters import mlir

from .operands import ARRAY, Options, Slots, join, with_stand_ins

TARGET = "cgemm_gemm"


@functools.cache
def register_handler(platform: str) -> None:
    """Only once it is needed, since the GPU's looks for NVRTC."""
    is_gpu = platform == "cuda"
    jax.ffi.register_ffi_target(TARGET, _cgemm._xla_handler(is_gpu), "CUDA" if is_gpu else "cpu")


def before_transposes(value: Any) -> tuple[Any, bool]:
    """The engine reads a transposed matrix in place, where XLA would copy it for a custom call."""
    is_transposed = False
    while isinstance(value, mlir.ir.OpResult) and value.owner.operation.name == "stablehlo.transpose":
        *batch, rows, columns = order = list(value.owner.attributes["permutation"])
        if [*batch, columns, rows] != sorted(order):
            break
        value, is_transposed = value.owner.operands[0], not is_transposed
    return value, is_transposed


def describe(operands: tuple[Any, ...], buffers: list[int], transposed: list[int], options: Options) -> bytes:
    """The lists hold positions among the operands."""
    masks = tuple(sum(1 << i for i in positions) for positions in (buffers, transposed))
    return _cgemm._xla_description(masks, **with_stand_ins(operands), **options._asdict())


def _lower(platform: str, context: Any, *values: Any, slots: Slots, options: Options) -> Any:
    register_handler(platform)
    buffers = [i for i, slot in enumerate(slots) if slot == ARRAY]
    found = [
        before_transposes(value) if described.ndim > 1 else (value, False)
        for value, described in zip(values, context.avals_in, strict=True)
    ]
    transposed = [i for i, (_, is_transposed) in zip(buffers, found, strict=True) if is_transposed]
    call = describe(join(slots, context.avals_in), buffers, transposed, options)
    return jax.ffi.ffi_lowering(TARGET)(context, *(value for value, _ in found), call=call)


def register(primitive: Any, lower: Callable[..., Any] = _lower) -> None:
    # A rule that is cached cannot see what made its operands. JAX means to drop the choice.
    has_choice = "cacheable" in inspect.signature(mlir.register_lowering).parameters
    for platform in "cpu", "cuda":
        rule = functools.partial(lower, platform)
        mlir.register_lowering(primitive, rule, platform, **{"cacheable": False} if has_choice else {})
