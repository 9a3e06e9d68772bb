"""Runs formulas, such as an epilogue's derivatives, on tensors."""

from typing import Any

import torch
from torch import Tensor

from .._epilogue.formula import Formula, inputs_of, stages
from . import routes
from .schema import Operands, Options, torch_type


def without_product(shape: Any, dtype: torch.dtype, device: torch.device, sums: Tensor | None) -> Operands:
    """The operands of a call whose sums are given: a product of no terms, and `c`."""
    a = torch.empty((*shape[:-1], 0), dtype=dtype, device=device)
    return a, torch.empty((0, *shape[-1:]), dtype=dtype, device=device), None, None, sums


class Sums:
    """A call's `alpha * (a @ b) + beta * c`, on which `uses` formulas will be run."""

    def __init__(self, ctx: Any, operands: Operands, dtype: torch.dtype, uses: int, kept: Any = None) -> None:
        self._operands, self._dtype, self._uses, self._stored = operands[:5], dtype, uses, kept
        self._shape, _, self._device = ctx.result
        self._options = product_options(ctx.options)

    def run(self, formula: Formula, arguments: Operands, dtype: torch.dtype) -> Tensor:
        """A single formula is fused with the product. Several share one that is stored."""
        parts, values = stages(formula, len(arguments)), list(arguments)
        for part in parts:
            if 0 not in inputs_of(part.formula):
                operands = without_product(self._shape, self._dtype, self._device, None)
            elif self._stored is None and self._uses == len(parts) == 1:
                operands = self._operands
            else:
                if self._stored is None:
                    self._stored = routes.multiply(self._operands, self._options | {"out_dtype": self._dtype})
                operands = without_product(self._shape, self._dtype, self._device, self._stored)
            out_dtype = dtype if part is parts[-1] else torch_type(part.dtype)
            options = self._options | {"epilogue": part.formula, "out_dtype": out_dtype}
            values.append(routes.multiply((*operands, *[values[i] for i in part.arguments]), options))
        return values[-1]


def settings(options: Options) -> Options:
    """The options that hold for every product that a call leads to."""
    return {name: options[name] for name in ("precision", "device", "memory_limit") if name in options}


def product_options(options: Options) -> Options:
    """Those for the call's own product."""
    return settings(options) | {name: options[name] for name in ("conj_a", "conj_b") if name in options}
