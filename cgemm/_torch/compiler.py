"""Introduces `gemm` to torch.compile, which cannot look into a C function, without importing PyTorch."""

import functools
from types import ModuleType

from .._libraries.imports import when_imported
from .._libraries.versions import refusal


def _introduce(compiler: ModuleType) -> None:
    # Optimisers load the compiler too, so an old PyTorch is refused only when `gemm` gets a tensor.
    if not refusal("torch"):
        from .call import substitute_in_graphs

        substitute_in_graphs()


@functools.cache  # The compiler refuses a second introduction, as by a reload of the package.
def introduce_gemm() -> None:
    when_imported("torch._dynamo", _introduce)
