"""Forward-mode differentiation. Terms are added in the working type, and rounded once."""

from typing import Any

import torch
from torch import Tensor

from .._epilogue import derivative
from .._epilogue.formula import inputs_of
from . import formulas, gradients, routes
from .result_types import working_type
from .schema import Operands


def of_result(ctx: Any, operands: Operands, tangents: tuple[Tensor | None, ...]) -> Tensor:
    a, b, alpha, beta, c, *arguments = operands
    of_a, of_b, of_alpha, of_beta, of_c, *of_arguments = tangents
    shape, dtype, device = ctx.result
    formula, wide = gradients.formula_and_type(ctx)
    options = formulas.product_options(ctx.options) | {"out_dtype": wide}

    of_sums = None
    for left, right, scale, moved in (
        (of_a, b, alpha, of_a),
        (a, of_b, alpha, of_b),
        (a, b, of_alpha, of_alpha),
    ):
        if moved is not None:
            of_sums = routes.multiply((left, right, scale, None, of_sums), options)
    for addend, scale, moved in (of_c, beta, of_c), (c, of_beta, of_beta):
        if moved is not None and addend is not None:
            scale = scale.to(device, wide) if isinstance(scale, Tensor) else 1 if scale is None else scale
            term = addend.to(device, wide) * scale
            of_sums = term if of_sums is None else of_sums + term

    moving = {number: x for number, x in enumerate((of_sums, *of_arguments)) if x is not None}
    terms = list(moving.values())
    if formula is not None:
        parts = {number: derivative.tangent(formula, number, len(arguments)) for number in moving}
        sums = formulas.Sums(ctx, operands, wide, sum(0 in inputs_of(part) for part in parts.values()))
        wider = working_type(dtype, wide.to_real() if wide.is_complex or wide.is_floating_point else dtype)
        terms = [sums.run(part, (*arguments, None, moving[number]), wider) for number, part in parts.items()]
    total = sum(terms[1:], terms[0]) if terms else torch.zeros(shape, device=device)
    return total.to(dtype).expand(shape).contiguous()
