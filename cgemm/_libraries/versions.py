"""The oldest releases of other libraries that cgemm is tested with, and so works with."""

import re
import sys

_OLDEST = {"torch": ("PyTorch", (2, 11)), "jax": ("JAX", (0, 10))}


def refusal(package: str) -> str | None:
    """Why the release of the package that is loaded cannot be used, if it cannot."""
    (name, oldest), version = _OLDEST[package], getattr(sys.modules.get(package), "__version__", None)
    if version is None or tuple(map(int, re.findall(r"\d+", version)[:2])) >= oldest:
        return None
    needed = f"{name} {oldest[0]}.{oldest[1]} or later"
    return f"cgemm needs {needed}, and this is {version}: upgrade it, or pass NumPy arrays"
