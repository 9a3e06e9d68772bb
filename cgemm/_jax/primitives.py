"""The primitives `cgemm_gemm`, and `cgemm_tangent`, which is the first one's linear part.

The second keeps only the operands, and its transpose is the backward pass. Derivatives are products too, so
the modules that compute them call back into this one.
"""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, mlir, xla
from jax.interpreters.batching import primitive_batchers
from jax.sharding import PartitionSpec

from . import batching, derivatives, lowering
from .operands import ARRAY, Operands, Options, Slots, join, result_shape, split

GEMM = Primitive("cgemm_gemm")
TANGENT = Primitive("cgemm_tangent")  # Its operands are followed by as many tangents, or None for zero.

# So that lowering finds an operand's transpose beside the call. True meant that until it got a name.
_INLINE_AT_ONCE = jax.Inline.JAX_EARLY if hasattr(jax, "Inline") else True


def multiply(operands: Operands, options: Options) -> Any:
    slots, arrays = split(operands)
    return _multiply(slots, options, *arrays)


@functools.partial(jax.jit, static_argnums=(0, 1), inline=_INLINE_AT_ONCE)
def _multiply(slots: Slots, options: Options, *arrays: Any) -> Any:
    varying = frozenset().union(*(jax.typeof(x).manual_axis_type.varying for x in arrays))
    return GEMM.bind(*(_placed_alike(x, varying) for x in arrays), slots=slots, options=options)


def _placed_alike(x: Any, varying: frozenset[Any]) -> Any:
    """A custom call cannot be partitioned. Under `shard_map`, its operands all vary along the same axes."""
    described = jax.typeof(x)
    if any(described.sharding.spec):
        x = jax.sharding.reshard(x, described.sharding.update(spec=PartitionSpec()))
    missing = varying - described.manual_axis_type.varying
    return jax.lax.pcast(x, tuple(sorted(missing, key=str)), to="varying") if missing else x


def _halves(items: Operands) -> tuple[Operands, Operands]:
    return items[: len(items) // 2], items[len(items) // 2 :]


def _describe(operands: Operands, options: Options) -> Any:
    a, shape = operands[0], result_shape(operands)
    return a.update(shape, options.out_dtype, False, sharding=a.sharding.update(spec=PartitionSpec()))


def _differentiate(arrays: Sequence[Any], moved: Sequence[Any], slots: Slots, options: Options) -> Any:
    result = GEMM.bind(*arrays, slots=slots, options=options)
    if not jnp.issubdtype(result.dtype, jnp.inexact):
        return result, ad.Zero(jax.typeof(result).to_tangent_aval())
    tangents = _by_slot(slots, [None if _is_zero(x) else x for x in moved])
    slots, arrays = split((*join(slots, arrays), *tangents))
    derivatives.check(options)
    # The sign of the result tells its slope, with no second product, unless a small one has become zero.
    if options.epilogue == "relu" and jnp.finfo(result.dtype).tiny <= jnp.finfo(jnp.float32).tiny:
        linear = TANGENT.bind(*arrays, slots=slots, options=options._replace(epilogue=None))
        return result, jnp.where(result <= 0, 0, linear)
    return result, TANGENT.bind(*arrays, slots=slots, options=options)


def _is_zero(tangent: Any) -> bool:
    return isinstance(tangent, ad.Zero) or tangent.dtype == jax.dtypes.float0


def _by_slot(slots: Slots, values: Sequence[Any]) -> Operands:
    """From one for each array, with None for the other operands."""
    return join(tuple(slot if slot == ARRAY else None for slot in slots), values)


def _tangent(*arrays: Any, slots: Slots, options: Options) -> Any:
    return derivatives.tangent(*_halves(join(slots, arrays)), options)


def _differentiate_tangent(arrays: Sequence[Any], moved: Sequence[Any], **parameters: Any) -> Any:
    moving = {i: x for i, x in enumerate(moved) if not _is_zero(x)}

    def tangent(changed: dict[int, Any]) -> Any:
        return _tangent(*(changed.get(i, x) for i, x in enumerate(arrays)), **parameters)

    return jax.jvp(tangent, ({i: arrays[i] for i in moving},), (moving,))


def _gradients(gradient: Any, operands: Operands, inputs: Operands, options: Options) -> list[Any]:
    """One, or None, for each operand. Those are wanted whose `inputs` are not known."""
    wanted = [ad.is_undefined_primal(x) for x in inputs]
    if isinstance(gradient, ad.Zero):
        return [None] * len(wanted)
    described = tuple(x.aval if ad.is_undefined_primal(x) else x for x in operands)
    return derivatives.gradients(gradient, described, wanted, options)


def _transpose(gradient: Any, *arrays: Any, slots: Slots, options: Options) -> list[Any]:
    """For `jax.linear_transpose` and the solvers, of a call that is itself linear."""
    operands = join(slots, arrays)
    unknown = [ad.is_undefined_primal(x) for x in operands]
    if options.epilogue is not None or sum(unknown[:3]) > 1 or sum(unknown[3:]) > 1:
        raise TypeError("cgemm cannot transpose a call that has an epilogue, or that is not linear")
    found = _gradients(gradient, operands, operands, options)
    return [x for x, slot in zip(found, slots, strict=True) if slot == ARRAY]


def _transpose_tangent(gradient: Any, *arrays: Any, slots: Slots, options: Options) -> list[Any]:
    operands, tangents = _halves(join(slots, arrays))
    found = [None] * len(operands) + _gradients(gradient, operands, tangents, options)
    return [x for x, slot in zip(found, slots, strict=True) if slot == ARRAY]


GEMM.def_abstract_eval(lambda *arrays, slots, options: _describe(join(slots, arrays), options))
TANGENT.def_abstract_eval(lambda *arrays, slots, options: _describe(_halves(join(slots, arrays))[0], options))
ad.primitive_jvps[GEMM], ad.primitive_transposes[GEMM] = _differentiate, _transpose
ad.primitive_jvps[TANGENT], ad.primitive_transposes[TANGENT] = _differentiate_tangent, _transpose_tangent
for _primitive, _sets in (GEMM, 1), (TANGENT, 2):
    _primitive.def_impl(functools.partial(xla.apply_primitive, _primitive))
    primitive_batchers[_primitive] = functools.partial(batching.bind_batch, _primitive, _sets)
lowering.register(GEMM)
mlir.register_lowering(TANGENT, mlir.lower_fun(_tangent, multiple_results=False))
