"""Matrix products for NumPy, CuPy, PyTorch and JAX, on cgemm's own GPU and CPU kernels.

Start with `help(cgemm.accelerate)` for programs as they are, and `help(cgemm.gemm)` for new code.
"""

import sys as _sys

__all__ = [
    "Acceleration",
    "CudaError",
    "Plan",
    "Quantized",
    "TensorView",
    "accelerate",
    "explain",
    "gemm",
    "logsumexp",
    "quantize",
    "release_memory",
    "to_device",
    "topk",
]
__version__ = "0.1.0"

# `python -m cgemm run` passes through here, and must leave NumPy for its program to load.
if (
    _sys.argv[:2] != ["-m", "run"]
    or _sys.orig_argv[-len(_sys.argv) :][:1] not in (["cgemm"], ["-mcgemm"])
    or "runpy" not in _sys.modules  # Then the importer is the site's own code, which runs before it.
):
    from _cgemm import CudaError, TensorView, explain, gemm, release_memory, to_device

    from ._accelerate.acceleration import Acceleration, accelerate
    from ._accelerate.notebook import load_ipython_extension as load_ipython_extension
    from ._accelerate.notebook import unload_ipython_extension as unload_ipython_extension
    from ._call.plan import Plan
    from ._epilogue.functions import logsumexp, topk
    from ._libraries.imports import when_imported as _when_imported
    from ._machine.thread_pool import register as _register_threads
    from ._quantized.array import Quantized, quantize
    from ._quantized.trees import register as _register_tree
    from ._torch.compiler import introduce_gemm as _introduce_gemm

    _introduce_gemm()
    _when_imported("threadpoolctl", _register_threads)
    _when_imported("jax", _register_tree)
