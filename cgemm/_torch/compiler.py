"""Introduces `gemm` to torch.compile, which cannot look into a C function, without importing PyTorch."""

import functools
import importlib.util
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from .._libraries.versions import refusal

_COMPILER = "torch._dynamo"


def _introduce() -> None:
    # Optimisers load the compiler too, so an old PyTorch is refused only when `gemm` gets a tensor.
    if not refusal("torch"):
        from .call import substitute_in_graphs

        substitute_in_graphs()


class _CompilerWatch:
    """An import finder that finds nothing of its own: it waits for the compiler to be loaded."""

    def __init__(self) -> None:
        self._searching = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != _COMPILER or self._searching:
            return None
        self._searching = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._searching = False
        if spec is None:
            return None
        load = spec.loader.exec_module

        def load_and_introduce(module: ModuleType) -> None:
            load(module)
            if module.__name__ == _COMPILER:  # A loader may serve other modules too.
                _introduce()

        spec.loader.exec_module = load_and_introduce
        return spec  # type: ignore[no-any-return]


@functools.cache  # The compiler refuses a second introduction, as by a reload of the package.
def introduce_gemm() -> None:
    """Now if the compiler is loaded, and otherwise as soon as it is."""
    if _COMPILER in sys.modules:
        _introduce()
    else:
        sys.meta_path.insert(0, _CompilerWatch())
