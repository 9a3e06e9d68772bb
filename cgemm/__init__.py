"""Matrix products for NumPy, CuPy, PyTorch and JAX, on cgemm's own GPU and CPU kernels.

Start with `help(cgemm.gemm)`.
"""

from _cgemm import CudaError, TensorView, explain, gemm, release_memory, to_device

from ._call.plan import Plan
from ._torch.compiler import introduce_gemm as _introduce_gemm

__all__ = ["CudaError", "Plan", "TensorView", "explain", "gemm", "release_memory", "to_device"]
__version__ = "0.1.0"

_introduce_gemm()
