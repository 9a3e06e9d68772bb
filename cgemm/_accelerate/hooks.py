"""How each library is hooked. A hook adds what undoes it to a stack, and raises if it cannot be placed."""

import functools
import itertools
import os
import sys
import warnings
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack
from importlib.machinery import EXTENSION_SUFFIXES
from types import ModuleType
from typing import NamedTuple

import _cgemm

from .._libraries.versions import refusal
from . import named_tensors
from .ledger import ROUTINES

# For tests. "cpu" or "cuda": where every host product goes, whatever it gains. Every tensor's is taken too.
FORCING_VARIABLE = "CGEMM_ACCELERATE_ALL"

_OPERATORS = "mm mm.out addmm addmm.out addmm_ bmm bmm.out baddbmm baddbmm.out baddbmm_"

# PyTorch frees a kernel as it is removed, though other threads may be in it, waiting for the GIL.
# So those of the last few hundred starts are kept.
_torch_kernels: deque[object] = deque(maxlen=4096)


def _hook_blas(package: str, fortran: bool, undo: ExitStack) -> None:
    found = 0
    for name, module in sys.modules.copy().items():
        path = getattr(module, "__file__", None) if name.startswith(package) else None
        if path and path.endswith(tuple(EXTENSION_SUFFIXES)):
            found += _cgemm._hook_blas(path, fortran, True)
            undo.callback(_cgemm._hook_blas, path, fortran, False)
    if not found:
        raise LookupError("this build has no BLAS, or has linked it statically")


def _hook_numpy(numpy: ModuleType, undo: ExitStack) -> None:
    matmul = numpy._core._multiarray_umath.matmul
    undo.callback(_cgemm._hook_matmul, matmul, False)
    _cgemm._hook_matmul(matmul, True)
    _hook_blas("numpy._core._multiarray_umath", False, undo)


def _hook_scipy(linalg: ModuleType, undo: ExitStack) -> None:
    _hook_blas(f"{linalg.__name__}.", True, undo)  # With cython_blas, which scikit-learn and Numba call.


def _hook_torch(torch: ModuleType, undo: ExitStack) -> None:
    if refusal("torch"):
        raise ImportError(f"its release, {torch.__version__}, is too old")
    keys = ["CUDA"] * torch.backends.cuda.is_built() + ["CPU"] * bool(os.environ.get(FORCING_VARIABLE))
    # cgemm meets its first tensor in Python, which torch.compile would try to compile.
    # One of `torch.empty`'s has no memory under a fake mode, or in torch.func's transforms.
    _cgemm._types(*[torch._C._dynamo.guards._empty_strided_cpu((1,), (1,), torch.float32)] * 2)
    get_precision = functools.partial(torch._C._get_fp32_precision_getter, "cuda", "matmul")
    gates = itertools.count()
    for key in keys:
        library = torch.library.Library("aten", "IMPL", key)
        undo.callback(library._destroy)
        # No key is left below this one, and PyTorch takes a microsecond to pass the call's own.
        last_key = torch._C.DispatchKeySet(getattr(torch._C.DispatchKey, key))
        for name in _OPERATORS.split():
            original = torch.library.get_kernel(f"aten::{name}", key)
            routine = ROUTINES.index(name.removesuffix(".out").removesuffix("_"))
            decline = functools.partial(original.call_boxed, last_key)
            with warnings.catch_warnings(action="ignore"):  # That a kernel is overridden.
                library.impl(name, _cgemm._torch_kernel(routine, name.endswith("_"), decline, get_precision))
            _torch_kernels.append(torch.library.get_kernel(f"aten::{name}", key))
            if torch.__version__.startswith(named_tensors.RELEASES):
                named_tensors.place_gate(torch, library, name, original, next(gates))


class Hook(NamedTuple):
    title: str
    switch: str  # The argument of `accelerate` that asks for it.
    install: Callable[[ModuleType, ExitStack], None]


# By the module whose import they wait for.
HOOKS = {
    "numpy": Hook("NumPy's BLAS", "numpy", _hook_numpy),
    "scipy.linalg": Hook("SciPy's BLAS", "numpy", _hook_scipy),
    "torch": Hook("PyTorch", "torch", _hook_torch),
}
