"""The arguments of `torch.ops.cgemm.composite`: those of `cgemm::gemm`, after the groups and the codings.

The values of a `Quantized` stand in its factor's place.
"""

import functools
from typing import Any

import torch

from .._quantized.array import Quantized
from .._quantized.parts import Parts
from .._torch.schema import PARAMETERS, Operands, Options, call_operator, gemm_operands

# A coding is the format, the block and the axes. That of a plain factor is empty.
_CODED = "".join(
    f"Tensor? {x}_scales, Tensor? {x}_zeros, Tensor? {x}_places, int[] {x}_coding, " for x in "ab"
)
torch.library.define(
    "cgemm::composite",
    f"(Tensor? group_sizes, {_CODED}{PARAMETERS}) -> Tensor",
    tags=[torch.Tag.pt2_compliant_tag],
)


def _flattened(x: Any) -> tuple[Any, ...]:
    if not isinstance(x, Quantized):
        return x, None, None, None, []
    values, scales, zeros, places, format, block, axes = x._parts
    return values, scales, zeros, places, [format, *block, *axes]


def _restored(values: Any, scales: Any, zeros: Any, places: Any, coding: list[int]) -> Any:
    if not coding:
        return values
    format, rows, columns, *axes = coding
    return Quantized._of(Parts(values, scales, zeros, places, format, (rows, columns), tuple(axes)), None)


def holds_tensors(x: Any) -> bool:
    """Whether it is a tensor, or a `Quantized` made of them."""
    first, *others = _flattened(x)[:4]
    return isinstance(first, torch.Tensor) and all(y is None or isinstance(y, torch.Tensor) for y in others)


def call_composite(operands: Operands, sizes: Any, options: Options, formula: str | None = None) -> Any:
    (a, *of_a), (b, *of_b) = _flattened(operands[0]), _flattened(operands[1])
    operator = functools.partial(torch.ops.cgemm.composite.default, sizes, *of_a, *of_b)
    return call_operator((a, b, *operands[2:]), options, formula, operator)


def composite_operands(sizes: Any, *arguments: Any) -> tuple[Operands, Any]:
    """And the sizes, from the operator's positional arguments."""
    a, b, *rest = gemm_operands(*arguments[8:])
    return (_restored(a, *arguments[:4]), _restored(b, *arguments[4:8]), *rest), sizes
