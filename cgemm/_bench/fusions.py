"""The benchmark's epilogues. Each takes one vector along the rows of the result and one along its columns."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Fusion:
    result_type: str
    vector_type: str
    options: Callable[[Any, Any], dict[str, Any]]  # Of gemm, from the two vectors.
    reference: Callable[[Any, Any, Any], Any]  # In NumPy, from the sums and the vectors.
    unfused: Callable[[Any, Any, Any, Any, Any], Any]  # From the module torch, the operands and the vectors.
    vectors_are_norms: bool = False  # If so, computing them is part of the time.


def distance(products: Any, row_norms: Any, column_norms: Any) -> Any:
    return np.sqrt(np.maximum(products + row_norms + column_norms, 0))


def scale(sums: Any, row_scales: Any, column_scales: Any) -> Any:
    return sums * row_scales * column_scales


def gelu(x: Any) -> Any:
    return x / 2 * (1 + np.vectorize(math.erf)(x / math.sqrt(2)))


FUSIONS = {
    # Sums of 4096 normal terms, over 64, lie where GELU bends.
    "bias_gelu": Fusion(
        "bfloat16",
        "bfloat16",
        lambda _, bias: {"alpha": 1 / 64, "c": bias, "epilogue": "gelu"},
        lambda sums, _, bias: gelu(sums / 64 + bias),
        lambda torch, a, b, _, bias: torch.nn.functional.gelu(torch.addmm(bias, a, b, alpha=1 / 64)),
    ),
    "distances": Fusion(
        "float32",
        "float32",
        lambda *norms: {"alpha": -2, "epilogue": distance, "epilogue_args": norms},
        lambda sums, *norms: distance(-2 * sums, *norms),
        lambda torch, a, b, *_: torch.cdist(a, b.mT),
        vectors_are_norms=True,
    ),
    "scales": Fusion(
        "bfloat16",
        "float32",
        lambda *scales: {"epilogue": scale, "epilogue_args": scales},
        scale,
        lambda torch, a, b, *scales: scale(torch._int_mm(a, b), *scales).to(torch.bfloat16),
    ),
}
