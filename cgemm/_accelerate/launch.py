"""Starts `run`'s acceleration when its program loads NumPy, which reads variables that the program may set.

Otherwise the workers of a pool that asks for one BLAS thread would each have one for every core.
"""

import sys
import warnings
from types import ModuleType
from typing import TYPE_CHECKING

from .._libraries.imports import when_imported

if TYPE_CHECKING:
    from .acceleration import Acceleration

# The others load NumPy half way through their own import, and cgemm needs them whole.
_AWAITED = "numpy", "cgemm", "torch", "jax"


class Launch:
    def __init__(self, device: str | None) -> None:
        self._device, self._path = device, sys.path.copy()
        self._has_begun = False
        self._acceleration: Acceleration | None = None
        if "_cgemm" not in sys.modules:  # The package was left empty, and is to be imported afresh.
            for name in [name for name in sys.modules if name.partition(".")[0] == "cgemm"]:
                del sys.modules[name]
        for name in _AWAITED:
            when_imported(name, self._note_import)

    def report(self) -> str:
        return self._acceleration.report() if self._acceleration else "cgemm took no products"

    def _note_import(self, module: ModuleType) -> None:
        if not self._has_begun and not any(_is_loading(name) for name in _AWAITED if name != module.__name__):
            self._has_begun = True
            self._begin()

    def _begin(self) -> None:
        path = sys.path
        sys.path = [*self._path, *path]  # The program's own files may have the names of cgemm's imports.
        try:
            from cgemm import accelerate

            self._acceleration = accelerate(device=self._device)
        except Exception as error:  # The program may have chosen another NumPy, and must run.
            warnings.warn(f"cgemm cannot accelerate this program: {error}", RuntimeWarning, stacklevel=1)
        finally:
            sys.path = path


def _is_loading(name: str) -> bool:
    return getattr(getattr(sys.modules.get(name), "__spec__", None), "_initializing", False)
