"""Runs formulas, such as an epilogue's derivatives, on JAX's arrays."""

from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp

from .._epilogue.formula import Formula, inputs_of, stages
from . import primitives
from .operands import Operands, Options, result_shape


class Sums:
    """A call's `alpha * (a @ b) + beta * c`, on which formulas will be run. Several share a stored copy."""

    def __init__(self, operands: Operands, options: Options, formulas: Iterable[Formula]) -> None:
        self._operands, self._options, self._shape = operands[:5], options, result_shape(operands)
        types = [inputs_of(formula)[0] for formula in formulas if 0 in inputs_of(formula)]
        if len(types) > 1 and jax.dtypes.canonicalize_dtype(types[0]) == types[0]:
            self._operands = self._without_product(
                primitives.multiply(operands[:5], options.for_product(types[0]))
            )

    def _without_product(self, sums: Any) -> Operands:
        """A product of no terms, and `c`."""
        dtype = jnp.float32 if sums is None else sums.dtype
        a, b = jnp.zeros((*self._shape[:-1], 0), dtype), jnp.zeros((0, *self._shape[-1:]), dtype)
        return a, b, None, None, sums

    def run(self, formula: Formula, arguments: Operands, dtype: Any) -> Any:
        parts, values = stages(formula, len(arguments)), list(arguments)
        for part in parts:
            operands = self._operands if 0 in inputs_of(part.formula) else self._without_product(None)
            own = dtype if part is parts[-1] else jax.dtypes.canonicalize_dtype(part.dtype)
            options = self._options.for_product(own, epilogue=part.formula)
            values.append(primitives.multiply((*operands, *(values[i] for i in part.arguments)), options))
        return values[-1]
