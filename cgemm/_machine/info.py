"""`python -m cgemm info`: what was found on this machine, and why a GPU is unusable."""

import os
import platform

import _cgemm
import numpy as np

from .. import __version__
from .locate import cache_folder


def _cache() -> str:
    try:
        folder = cache_folder()
        kernels = sum(name.endswith(".kernel") for name in os.listdir(folder))
    except (OSError, RuntimeError) as error:
        return f"unusable, so each process compiles its own kernels ({error}); set CGEMM_CACHE_DIR"
    return f"{folder}, {kernels} kernels" + ("" if os.access(folder, os.W_OK) else ", read-only")


def main() -> int:
    """Prints the report. A machine without a GPU is no failure."""
    found = _cgemm._report()
    print(f"cgemm {__version__}, Python {platform.python_version()}, NumPy {np.__version__}")
    print(f"CPU: {found['instruction_set']}, {found['threads']} threads")
    print(found["gpus"], end="")
    print(f"kernel cache: {_cache()}")
    for name, value in sorted(os.environ.items()):
        if name.startswith("CGEMM_") or name in ("CUDA_VISIBLE_DEVICES", "OMP_NUM_THREADS"):
            print(f"environment: {name}={value}")
    choice = " or the GPU, whichever is faster" if found["usable_gpus"] else ""
    print(f"Host arrays are multiplied on the CPU{choice}.")
    return 0
