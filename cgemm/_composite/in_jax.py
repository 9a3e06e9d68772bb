"""While JAX traces: the primitive `cgemm_product`, which lowers to the custom call of csrc/xla."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import _cgemm
import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, xla

from .._epilogue.numbers import is_pythons
from .._jax import lowering, placement
from .._jax.results import check_result_type
from .._quantized.array import Quantized
from .._quantized.parts import Parts, on_host
from .composition import Composer, factor_gradient, what_is_special, with_batch_first
from .shapes import name_grouped_axes

PRODUCT = Primitive("cgemm_product")


class _Layout(NamedTuple):
    """How buffers make a call: first plain factors, then quantised ones' parts, then the groups' sizes."""

    factors: tuple[Any, ...]  # None, or which parts a Quantized has, and the rest of its Parts.
    has_sizes: bool
    dtype: str
    options: tuple[tuple[str, Any], ...]

    def call(self, buffers: Sequence[Any]) -> tuple[Any, Any, Any]:
        rest = iter(buffers)
        plain = [None if x else next(rest) for x in self.factors]
        a, b = (
            Quantized._of(Parts._make([*(next(rest) if has else None for has in x[0]), *x[1:]]), None)
            if x
            else y
            for x, y in zip(self.factors, plain, strict=True)
        )
        return a, b, next(rest) if self.has_sizes else None

    @property
    def plain(self) -> list[int]:
        """The factors that the first buffers are."""
        return [i for i, x in enumerate(self.factors) if not x]


def gemm(named: dict[str, Any], sizes: Any, options: dict[str, Any]) -> Any:
    for name in "out", "device", "stream", "progress":
        if options.pop(name, False) is not False:
            raise TypeError(f"cgemm cannot take {name} while JAX traces it, as under jit, grad or vmap")
    if sizes is not None and not isinstance(sizes, jax.Array):
        sizes = on_host(sizes, "group_sizes")
        name_grouped_axes(
            {name: np.shape(named[name]) for name in "ab"}, sizes
        )  # Their values are known now.
        sizes = sizes.astype(int)
    named = {name: _as_jaxs(x, name) for name, x in named.items()}
    return _JaxComposer().gemm(named, _as_jaxs(sizes, "group_sizes"), options)


def _as_jaxs(x: Any, name: str) -> Any:
    """Another library's array becomes a constant of the program."""
    if isinstance(x, Quantized):
        return x._with(
            **{key: _as_jaxs(part, key) for key, part in zip(Parts._fields[:4], x._parts, strict=False)}
        )
    return x if x is None or is_pythons(x) or isinstance(x, jax.Array) else jnp.asarray(on_host(x, name))


def _product(a: Any, b: Any, sizes: Any, dtype: Any, options: dict[str, Any]) -> Any:
    coded = [x._parts if isinstance(x, Quantized) else None for x in (a, b)]
    factors = tuple(x and (tuple(part is not None for part in x[:4]), *x[4:]) for x in coded)
    buffers = [x for x in (a, b) if not isinstance(x, Quantized)]
    buffers += [part for x in coded if x for part in x[:4] if part is not None] + (
        [] if sizes is None else [sizes]
    )
    layout = _Layout(factors, sizes is not None, np.dtype(dtype).name, tuple(options.items()))
    return PRODUCT.bind(*placement.alike(buffers), layout=layout)


def _describe(*buffers: Any, layout: _Layout) -> Any:
    a, b, sizes = layout.call(buffers)
    _, shape = name_grouped_axes(
        {"a": a.shape, "b": b.shape}, None if sizes is None else np.zeros(sizes.shape, sizes.dtype)
    )
    return placement.described_like(buffers[0], shape, check_result_type(np.dtype(layout.dtype)))


def _lower(platform: str, context: Any, *values: Any, layout: _Layout) -> Any:
    lowering.register_handler(platform)
    found = [lowering.before_transposes(x) for x in values[: len(layout.plain)]]
    transposed = sum(is_transposed << i for i, (_, is_transposed) in zip(layout.plain, found, strict=True))
    a, b, sizes = layout.call([np.broadcast_to(np.zeros((), x.dtype), x.shape) for x in context.avals_in])
    call = _cgemm._xla_description(
        (0, transposed), a, b, group_sizes=sizes, out_dtype=layout.dtype, **dict(layout.options)
    )
    return jax.ffi.ffi_lowering(lowering.TARGET)(
        context, *(x for x, _ in found), *values[len(found) :], call=call
    )


def _later(layout: _Layout) -> dict[str, Any]:
    """The options of the products that derivatives lead to."""
    return {name: x for name, x in layout.options if name != "kernel"}


def _differentiate(buffers: Sequence[Any], moved: Sequence[Any], *, layout: _Layout) -> Any:
    result = PRODUCT.bind(*buffers, layout=layout)
    moving = [i for i, x in enumerate(moved) if not isinstance(x, ad.Zero) and x.dtype != jax.dtypes.float0]
    if any(i >= len(layout.plain) for i in moving):
        raise TypeError(
            "a Quantized gets no gradient: leave it out of what is differentiated, or stop_gradient it"
        )
    if not moving or not jnp.issubdtype(result.dtype, jnp.inexact):
        return result, ad.Zero(jax.typeof(result).to_tangent_aval())
    terms = (PRODUCT.bind(*buffers[:i], moved[i], *buffers[i + 1 :], layout=layout) for i in moving)
    return result, functools.reduce(jnp.add, terms)


def _transpose(g: Any, *buffers: Any, layout: _Layout) -> list[Any]:
    a, b, sizes = layout.call(buffers)
    unknown = [i for i, x in enumerate(buffers) if ad.is_undefined_primal(x)]
    if len(unknown) > 1 or unknown[0] >= len(layout.plain):
        raise TypeError(f"cgemm cannot transpose a call with {what_is_special(a, b)} that is not linear")
    gradients: list[Any] = [None] * len(buffers)
    if isinstance(g, ad.Zero):
        return gradients
    x = buffers[unknown[0]].aval
    is_complex = jnp.issubdtype(x.dtype, jnp.complexfloating)
    # bfloat16 keeps the backward pass on the fast kernels. float16 has too little range.
    types = (getattr(y, "aval", y).dtype for y in buffers[: len(layout.plain)])
    is_narrow = x.dtype == jnp.bfloat16 and all(y == x.dtype or y.itemsize == 1 for y in types)
    narrow = g.astype(x.dtype) if is_narrow and g.dtype == jnp.float32 else g
    left, right, is_transposed = factor_gradient(layout.plain[unknown[0]], narrow, a, b, sizes)
    is_wide = (sizes is None and g.shape[:-2] != x.shape[:-2]) or jnp.iscomplexobj(g) != is_complex
    found = _product(
        left, right, sizes, jnp.promote_types(g.dtype, "float32") if is_wide else x.dtype, _later(layout)
    )
    found = found.mT if is_transposed else found
    found = found.sum(range(found.ndim - x.ndim))
    found = found.sum([axis for axis, size in enumerate(x.shape) if size != found.shape[axis]], keepdims=True)
    gradients[unknown[0]] = (found if is_complex else found.real).astype(x.dtype)
    return gradients


def _bind_batch(buffers: Sequence[Any], axes: Sequence[Any], *, layout: _Layout) -> tuple[Any, int]:
    """One product after another if it has groups or a mapped Quantized, which have no batch axis to spare."""

    def multiply(mapped: dict[int, Any]) -> Any:
        return PRODUCT.bind(*(mapped.get(i, x) for i, x in enumerate(buffers)), layout=layout)

    mapped = {i: jnp.moveaxis(buffers[i], axis, 0) for i, axis in enumerate(axes) if axis is not None}
    if layout.has_sizes or not layout.plain or list(mapped) != [0]:
        return jax.lax.map(multiply, mapped), 0
    quantized = layout.call(buffers)[1 - layout.plain[0]]
    return multiply({0: with_batch_first(mapped[0], quantized)}), 0


PRODUCT.def_abstract_eval(_describe)
PRODUCT.def_impl(functools.partial(xla.apply_primitive, PRODUCT))
ad.primitive_jvps[PRODUCT], ad.primitive_transposes[PRODUCT] = _differentiate, _transpose
placement.register_batching(PRODUCT, _bind_batch)
lowering.register(PRODUCT, _lower)


class _JaxComposer(Composer):
    library = jnp

    def product(self, a: Any, b: Any, sizes: Any, dtype: str, options: dict[str, Any]) -> Any:
        return _product(a, b, sizes, dtype, options)

    def identity(self, size: int, dtype: str) -> Any:
        return jnp.eye(size, dtype=dtype)

    def converted(self, x: Any, dtype: Any) -> Any:
        return x.astype(dtype)

    def constant(self, x: Any) -> Any:
        return jax.lax.stop_gradient(x) if jnp.issubdtype(x.dtype, jnp.inexact) else x

    def zeros(self, shape: tuple[int, ...], like: Any) -> Any:
        return jnp.zeros(shape, like.dtype)

    def groups_of_rows(self, sizes: Any, sums: Any) -> Any:
        rows = len(sums)
        ends = jax.lax.associative_scan(
            lambda x, y: x + jnp.minimum(y, rows - x), jnp.clip(sizes.astype(int), 0, rows)
        )
        return jnp.searchsorted(ends, jnp.arange(rows), side="right")
