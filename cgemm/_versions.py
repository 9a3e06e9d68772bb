"""The oldest releases of other libraries that cgemm is tested with, and so works with."""

import re
from types import ModuleType

_OLDEST = {"torch": ("PyTorch", (2, 11)), "jax": ("JAX", (0, 10))}


def is_supported(library: ModuleType) -> bool:
    return tuple(map(int, re.findall(r"\d+", library.__version__)[:2])) >= _OLDEST[library.__name__][1]


def require_supported(library: ModuleType) -> None:
    if not is_supported(library):
        name, (major, minor) = _OLDEST[library.__name__]
        raise ImportError(
            f"cgemm needs {name} {major}.{minor} or later, and this is {library.__version__}: "
            "upgrade it, or pass NumPy arrays"
        )
