"""Tangents and gradients. Terms are added in the working type, and rounded once.

JAX's complex gradient is the conjugate of the one that formulas give.
"""

import math
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp

from .._call.shapes import Shape
from .._epilogue import derivative
from .._epilogue.formula import Formula, inputs_of, read
from .._epilogue.tracing import formula_of_name
from . import formulas, primitives
from .operands import Operands, Options, is_array, result_shape, working_type


def check(options: Options) -> None:
    if options.epilogue in ("relu", "gelu", "gelu_tanh") and options.out_dtype.kind == "c":
        raise TypeError(f"cgemm's epilogue {options.epilogue!r} has no gradient for complex values")


def _formula_and_type(operands: Operands, options: Options) -> tuple[Formula | None, Any]:
    """The epilogue, and the type of the sums' tangent and gradient."""
    epilogue, types = options.epilogue, [x.dtype for x in operands[:5] if is_array(x)]
    if isinstance(epilogue, Formula):
        return epilogue, working_type(*types, inputs_of(epilogue).get(0, jnp.float32))
    wide = working_type(*types, options.out_dtype)
    return None if epilogue is None else formula_of_name(epilogue, wide.name), wide


def _scaled(x: Any, scale: Any, wide: Any) -> Any:
    return x.astype(wide) if scale is None else x.astype(wide) * jnp.asarray(scale).astype(wide)


def tangent(operands: Operands, tangents: Operands, options: Options) -> Any:
    a, b, alpha, beta, c, *arguments = operands
    of_a, of_b, of_alpha, of_beta, of_c, *of_arguments = tangents
    formula, wide = _formula_and_type(operands, options)

    of_sums = None
    for addend, scale, moved in (of_c, beta, of_c), (c, of_beta, of_beta):
        if moved is not None and addend is not None:
            term = _scaled(addend, scale, wide)
            of_sums = term if of_sums is None else of_sums + term
    for *product, moved in (of_a, b, alpha, of_a), (a, of_b, alpha, of_b), (a, b, of_alpha, of_alpha):
        if moved is not None:
            of_sums = primitives.multiply((*product, None, of_sums), options.for_product(wide))

    moving = {number: x for number, x in enumerate((of_sums, *of_arguments)) if x is not None}
    terms = list(moving.values())
    if formula is not None:
        parts = {number: derivative.tangent(formula, number, len(arguments)) for number in moving}
        sums = formulas.Sums(operands, options, parts.values())
        wider = working_type(options.out_dtype, jnp.finfo(wide).dtype)
        terms = [sums.run(part, (*arguments, None, moving[number]), wider) for number, part in parts.items()]
    total = sum(terms[1:], terms[0]) if terms else jnp.zeros_like(a, wide, ())
    return jnp.broadcast_to(total.astype(options.out_dtype), result_shape(operands))


def _round(gradient: Any, dtype: Any) -> Any:
    return (gradient if dtype.kind == "c" else gradient.real).astype(dtype)


def _sum_to(gradient: Any, shape: Shape, wide: Any) -> Any:
    padded = (1,) * (gradient.ndim - len(shape)) + shape
    axes = [axis for axis, size in enumerate(padded) if size == 1]
    return gradient.astype(wide).sum(axes).reshape(shape)


def _factor_gradient(shape: Shape, left: Any, right: Any, alpha: Any, options: Options) -> Any:
    """`alpha * left.mT @ right`. Batch axes along which the factor was broadcast join K."""
    rank = max(left.ndim, right.ndim) - 2
    left, right = (x.reshape((1,) * (rank + 2 - x.ndim) + x.shape) for x in (left, right))
    padded = (1,) * (rank + 2 - len(shape)) + shape
    summed = [axis for axis in range(rank) if padded[axis] == 1]
    kept = [axis for axis in range(rank) if axis not in summed]

    def joined(x: Any) -> Any:
        depth = math.prod(x.shape[axis] for axis in (*summed, rank))
        sizes = *(x.shape[axis] for axis in kept), depth, x.shape[-1]
        return x.transpose(*kept, *summed, rank, rank + 1).reshape(sizes)

    dtype = options.out_dtype
    if jnp.iscomplexobj(left) or jnp.iscomplexobj(right):
        dtype = working_type(dtype, jnp.complex64)
    operands = joined(left).mT, joined(right), alpha, None, None
    product = primitives.multiply(operands, options._replace(out_dtype=dtype))
    return _round(product, options.out_dtype).reshape(shape)


def _through_formula(
    formula: Formula, gradient: Any, operands: Operands, types: Sequence[Any], options: Options
) -> list[Any]:
    """The gradients of the sums, in the options' type, and of each argument."""
    inputs = any(x is not None for x in types[:5]), *(x is not None for x in types[5:])
    parts = {i: derivative.gradient(formula, i, len(inputs) - 1) for i, x in enumerate(inputs) if x}
    sums = formulas.Sums(operands, options, parts.values())
    arguments = *operands[5:], gradient.conj() if read(formula)[-1].dtype.kind == "c" else gradient.real
    found: list[Any] = [None] * len(inputs)
    for i, part in parts.items():
        if i == 0:
            found[i] = sums.run(part, arguments, options.out_dtype).conj()
        else:
            argument = operands[4 + i]
            own = working_type(argument.dtype, read(part)[-1].dtype)
            found[i] = _round(
                _sum_to(sums.run(part, arguments, own), argument.shape, own).conj(), types[4 + i]
            )
    return found


def gradients(gradient: Any, operands: Operands, types: Sequence[Any], options: Options) -> list[Any]:
    """For the operands that have a type in `types`. One that none reads may be a shape and a type alone."""
    a, b, alpha, beta, c = operands[:5]
    for_a, for_b, for_alpha, for_beta, for_c = (x is not None for x in types[:5])
    formula, wide = _formula_and_type(operands, options)
    is_narrow = gradient.dtype == jnp.bfloat16 and wide.kind == "f"  # It has the range, and is far faster.
    is_narrow = is_narrow and all(x.dtype == jnp.bfloat16 or x.dtype.itemsize == 1 for x in (a, b))

    found: list[Any] = [None] * 5
    if formula is not None:
        # Where only the products read it, the kernel rounds it for them.
        dtype = gradient.dtype if is_narrow and not (for_alpha or for_beta or for_c) else wide
        gradient, *rest = _through_formula(formula, gradient, operands, types, options.for_product(dtype))
        found += rest

    if for_a or for_b:
        matrices = gradient.astype(jnp.bfloat16) if is_narrow else gradient
        matrices = jnp.expand_dims(matrices, -1) if b.ndim == 1 else matrices
        matrices = jnp.expand_dims(matrices, -2) if a.ndim == 1 else matrices
        # Each is the conjugate of the usual formula where its operand was conjugated on load.
        conj_a, conj_b = options.conj_a, options.conj_b
        scales = {False: alpha, True: alpha.conjugate() if jnp.iscomplexobj(alpha) else alpha}
        if for_a:
            own = options.for_product(types[0], conj_a=conj_a, conj_b=conj_a != conj_b)
            found[0] = _factor_gradient(
                a.shape, matrices.mT, b[None] if b.ndim == 1 else b.mT, scales[conj_a], own
            )
        if for_b:
            own = options.for_product(types[1], conj_a=conj_a != conj_b, conj_b=conj_b)
            found[1] = _factor_gradient(b.shape, a[None] if a.ndim == 1 else a, matrices, scales[conj_b], own)
    if for_alpha:
        product = primitives.multiply((a, b, None, None, None), options.for_product(wide))
        found[2] = _round((gradient.astype(wide) * product).sum(), types[2])
    if c is not None and (for_beta or for_c):
        summed = _sum_to(gradient, c.shape, wide)
        found[3] = _round((summed * c.astype(wide)).sum(), types[3]) if for_beta else None
        found[4] = _round(_scaled(summed, beta, wide), types[4]) if for_c else None
    return found
