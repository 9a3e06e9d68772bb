"""What the tests share: back ends, operands, and the contract's promises as assertions."""

from .backends import CPU, GPU, Backend, why_no_gpu
from .dtypes import ALL_TYPES, FLOAT_TYPES, INTEGER_TYPES, result_type
from .operands import LAYOUTS, draw, operands, place, strided
from .processes import ROOT, run_python
from .reference import assert_product

__all__ = [
    "ALL_TYPES",
    "CPU",
    "FLOAT_TYPES",
    "GPU",
    "INTEGER_TYPES",
    "LAYOUTS",
    "ROOT",
    "Backend",
    "assert_product",
    "draw",
    "operands",
    "place",
    "result_type",
    "run_python",
    "strided",
    "why_no_gpu",
]
