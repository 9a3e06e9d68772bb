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

from .._epilogue.ending import Ending
from .._epilogue.reducing import Reducing
from . import batching, derivatives, lowering, placement, reductions
from .operands import ARRAY, Operands, Options, Slots, join, result_shape, result_types, split

# Each has one result, or those of a Reducing.
GEMM = Primitive("cgemm_gemm")
# It takes a call's operands, as many tangents with None for zero, and any reductions' results.
TANGENT = Primitive("cgemm_tangent")

# So that lowering finds an operand's transpose beside the call. True meant that until it got a name.
INLINE_AT_ONCE = jax.Inline.JAX_EARLY if hasattr(jax, "Inline") else True


def multiply(operands: Operands, options: Options) -> Any:
    """A Reducing gives a list."""
    slots, arrays = split(operands)
    return _multiply(slots, options, *arrays)


@functools.partial(jax.jit, static_argnums=(0, 1), inline=INLINE_AT_ONCE)
def _multiply(slots: Slots, options: Options, *arrays: Any) -> Any:
    results = GEMM.bind(*placement.alike(arrays), slots=slots, options=options)
    return results if isinstance(options.epilogue, Reducing) else results[0]


def _tangent_parts(items: Operands, options: Options) -> tuple[Operands, Operands, Operands]:
    kept = len(options.epilogue.results) if isinstance(options.epilogue, Reducing) else 0
    count = (len(items) - kept) // 2
    return items[:count], items[count : 2 * count], items[2 * count :]


def _describe(*arrays: Any, slots: Slots, options: Options) -> list[Any]:
    operands, epilogue = join(slots, arrays), options.epilogue
    a, shape = operands[0], result_shape(operands)
    shapes, types = [shape], [options.out_dtype]
    if isinstance(epilogue, Reducing):
        Ending(epilogue.results, None).check_lengths([shape[axis] for axis in epilogue.axes])
        shapes, types = epilogue.shapes(shape), result_types(operands, options)
    return [placement.described_like(a, own, dtype) for own, dtype in zip(shapes, types, strict=True)]


def _describe_tangent(*arrays: Any, slots: Slots, options: Options) -> list[Any]:
    slots, operands = split(_tangent_parts(join(slots, arrays), options)[0])
    return _describe(*operands, slots=slots, options=options)


def _differentiate(arrays: Sequence[Any], moved: Sequence[Any], slots: Slots, options: Options) -> Any:
    results, epilogue = GEMM.bind(*arrays, slots=slots, options=options), options.epilogue
    derivatives.check(options)
    tangents = _by_slot(slots, [None if _is_zero(x) else x for x in moved])
    kept = results if isinstance(epilogue, Reducing) else []
    slots, arrays = split((*join(slots, arrays), *tangents, *kept))
    found: list[Any] = [None] * len(results)
    if any(_is_inexact(x) for x in results):
        # The result's sign tells this slope, with no second product, unless a small one has become zero.
        is_told = epilogue == "relu" and jnp.finfo(results[0].dtype).tiny <= jnp.finfo(jnp.float32).tiny
        found = TANGENT.bind(
            *arrays, slots=slots, options=options._replace(epilogue=None) if is_told else options
        )
        found = [jnp.where(results[0] <= 0, 0, found[0])] if is_told else found
    zeros = [ad.Zero(jax.typeof(x).to_tangent_aval()) for x in results]
    return results, [x if _is_inexact(y) else zero for x, y, zero in zip(found, results, zeros, strict=True)]


def _is_inexact(x: Any) -> bool:
    return bool(jnp.issubdtype(x.dtype, jnp.inexact))


def _is_zero(tangent: Any) -> bool:
    return isinstance(tangent, ad.Zero) or tangent.dtype == jax.dtypes.float0


def _by_slot(slots: Slots, values: Sequence[Any]) -> Operands:
    """From one for each array, with None for the other operands."""
    return join(tuple(slot if slot == ARRAY else None for slot in slots), values)


def _tangent(*arrays: Any, slots: Slots, options: Options) -> list[Any]:
    """Zeros stand for the tangents of indices and the like, which nothing reads."""
    operands, tangents, results = _tangent_parts(join(slots, arrays), options)
    if not results:
        return [derivatives.tangent(operands, tangents, options)]
    found = reductions.JaxPanels(operands, results, options).tangents(tangents)
    return [
        jnp.zeros_like(y) if x is None else x.astype(y.dtype) for x, y in zip(found, results, strict=True)
    ]


def _differentiate_tangent(arrays: Sequence[Any], moved: Sequence[Any], **parameters: Any) -> Any:
    moving = {i: x for i, x in enumerate(moved) if not _is_zero(x)}

    def tangent(changed: dict[int, Any]) -> Any:
        return _tangent(*(changed.get(i, x) for i, x in enumerate(arrays)), **parameters)

    return jax.jvp(tangent, ({i: arrays[i] for i in moving},), (moving,))


def _gradients(
    incoming: Any, operands: Operands, inputs: Operands, results: Operands, options: Options
) -> Any:
    """One, or None, for each operand. Those are wanted whose `inputs` are not known."""
    types = [x.aval.dtype if ad.is_undefined_primal(x) else None for x in inputs]
    incoming = [None if _is_zero(x) else x for x in incoming]
    if results:
        found = reductions.JaxPanels(operands, results, options).gradients(
            incoming, [x is not None for x in types]
        )
        return [None if x is None else x.astype(dtype) for x, dtype in zip(found, types, strict=True)]
    if incoming[0] is None:
        return [None] * len(types)
    described = tuple(x.aval if ad.is_undefined_primal(x) else x for x in operands)
    return derivatives.gradients(incoming[0], described, types, options)


def _transpose(incoming: Any, *arrays: Any, slots: Slots, options: Options) -> list[Any]:
    """For `jax.linear_transpose` and the solvers, of a call that is itself linear."""
    operands = join(slots, arrays)
    unknown = [ad.is_undefined_primal(x) for x in operands]
    if options.epilogue is not None or sum(unknown[:3]) > 1 or sum(unknown[3:]) > 1:
        raise TypeError("cgemm cannot transpose a call that has an epilogue, or that is not linear")
    found = _gradients(incoming, operands, operands, (), options)
    return [x for x, slot in zip(found, slots, strict=True) if slot == ARRAY]


def _transpose_tangent(incoming: Any, *arrays: Any, slots: Slots, options: Options) -> list[Any]:
    operands, tangents, results = _tangent_parts(join(slots, arrays), options)
    found = _gradients(incoming, operands, tangents, results, options)
    found = [None] * len(operands) + found + [None] * len(results)
    return [x for x, slot in zip(found, slots, strict=True) if slot == ARRAY]


def _bind_tangent_batch(arrays: Sequence[Any], axes: Sequence[Any], *, slots: Slots, options: Options) -> Any:
    count = len(_tangent_parts(slots, options)[0])
    return batching.bind_batch(TANGENT, arrays, axes, slots=slots, options=options, count=count)


GEMM.def_abstract_eval(_describe)
TANGENT.def_abstract_eval(_describe_tangent)
ad.primitive_jvps[GEMM], ad.primitive_transposes[GEMM] = _differentiate, _transpose
ad.primitive_jvps[TANGENT], ad.primitive_transposes[TANGENT] = _differentiate_tangent, _transpose_tangent
placement.register_batching(GEMM, functools.partial(batching.bind_batch, GEMM))
placement.register_batching(TANGENT, _bind_tangent_batch)
for _primitive in GEMM, TANGENT:
    _primitive.multiple_results = True
    _primitive.def_impl(functools.partial(xla.apply_primitive, _primitive))
lowering.register(GEMM)
mlir.register_lowering(TANGENT, mlir.lower_fun(_tangent))
