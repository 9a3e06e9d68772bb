"""Gradients and tangents of a call that ends in reductions."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp

from .._call.panels import Panels, Step
from .._epilogue.formula import Formula, read
from .._epilogue.reducing import Reducing
from . import derivatives
from .operands import Operands, Options, result_shape, working_type


class JaxPanels(Panels):
    def __init__(self, operands: Operands, results: Operands, options: Options) -> None:
        assert isinstance(options.epilogue, Reducing)
        self._options = options
        super().__init__(operands, results, options.epilogue, result_shape(operands))

    def gather_pieces(self, step: Step, are_cut: Sequence[bool]) -> list[Any]:
        """In a loop of XLA's, which holds one panel at a time and is compiled once."""
        if self.width >= self.length:
            return step(0, self.length)
        first = self.length % self.width or self.width

        def begin(piece: Any, is_cut: bool) -> Any:
            if piece is None or not is_cut:
                return piece
            padding = [(0, 0)] * piece.ndim
            padding[self.axis] = 0, self.length - first
            return jnp.pad(piece, padding)

        def add(whole: Any, piece: Any, is_cut: bool, start: Any) -> Any:
            if piece is None:
                return None
            return (
                jax.lax.dynamic_update_slice_in_dim(whole, piece, start, self.axis)
                if is_cut
                else whole + piece
            )

        def advance(found: list[Any], start: Any) -> tuple[list[Any], None]:
            return [add(*x, start) for x in zip(found, step(start, self.width), are_cut, strict=True)], None

        found = [begin(*x) for x in zip(step(0, first), are_cut, strict=True)]
        return list(jax.lax.scan(advance, found, jnp.arange(first, self.length, self.width))[0])

    def _elementwise(self, formula: Formula) -> Options:
        return self._options.for_product(working_type(read(formula)[-1].dtype), epilogue=formula)

    def gradients_of_sum(self, formula: Formula, operands: list[Any], types: list[Any]) -> list[Any]:
        # As the gradient of a bfloat16 result, it lets the products of such factors stay in that type.
        one = jnp.ones(
            (), jnp.bfloat16 if jnp.bfloat16 in (operands[0].dtype, operands[1].dtype) else jnp.float32
        )
        return derivatives.gradients(one, tuple(operands), types, self._elementwise(formula))

    def tangent_of_elements(self, formula: Formula, operands: list[Any], moved: list[Any]) -> Any:
        return derivatives.tangent(tuple(operands), tuple(moved), self._elementwise(formula))

    def working_type(self, dtype: Any) -> Any:
        return working_type(dtype)

    def as_weight(self, gradient: Any) -> Any:
        return gradient.astype(working_type(gradient.dtype))

    def cut(self, x: Any, start: Any, width: int) -> Any:
        return jax.lax.dynamic_slice_in_dim(x, start, width, self.axis)

    def count_to(self, stop: int, like: Any) -> Any:
        return jnp.arange(stop, dtype=like.dtype)

    def only(self, x: Any, condition: Any) -> Any:
        return jnp.where(condition, x, 0)

    def take(self, x: Any, places: Any) -> Any:
        return jnp.take_along_axis(x, places, -1)

    def scatter(self, x: Any, places: Any, size: int) -> Any:
        batch = jnp.indices(x.shape, sparse=True)[:-1]
        return jnp.zeros_like(x, shape=(*x.shape[:-1], size)).at[*batch, places].add(x)
