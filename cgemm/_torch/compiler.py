"""Introduces `gemm` to torch.compile and to the counter of operations, without importing PyTorch."""

import functools
from types import ModuleType

from .._libraries.imports import when_imported
from .._libraries.versions import refusal


def _introduce(compiler: ModuleType) -> None:
    # Optimisers load the compiler too, so an old PyTorch is refused only when `gemm` gets a tensor.
    if not refusal("torch"):
        from .graphs import substitute_in_graphs

        substitute_in_graphs()


def _introduce_flops(counter: ModuleType) -> None:
    # A counter copies the formulas when it is made, which may be before the first call.
    if not refusal("torch"):
        from .._composite import operator as composite
        from .operator import count_flops

        operators = counter.torch.ops.cgemm
        counter.register_flop_formula([operators.gemm, operators.reduce])(count_flops)
        counter.register_flop_formula(operators.composite, get_raw=True)(composite.count_flops)


@functools.cache  # The compiler refuses a second introduction, as by a reload of the package.
def introduce_gemm() -> None:
    when_imported("torch._dynamo", _introduce)
    when_imported("torch.utils.flop_counter", _introduce_flops)
