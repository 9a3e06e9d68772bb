"""The same product in other libraries, as their users would write it."""

import functools
import importlib
from typing import Any

import numpy as np

import cgemm

from .arrays import Product
from .timing import Call


@functools.cache
def library(name: str) -> Any:
    """torch or cupy, if it is installed and can use a GPU."""
    try:
        module = importlib.import_module(name)
    except ImportError:
        return None
    return module if module.cuda.is_available() else None


def device_call(peer: str, product: Product) -> Call | None:
    """For operands on the GPU. None where the peer is missing or has no such product."""
    case, (a, b), out = product.case, product.operands(), product.out
    if peer == "plain":
        return lambda: cgemm.gemm(a, b, out=out)
    if peer == "cupy" and (cupy := library("cupy")):
        if case.fusion or case.operand_type == "bfloat16" or "float8" in case.operand_type:
            return None
        x, y = cupy.from_dlpack(a), cupy.from_dlpack(b)
        return lambda: cupy.matmul(x, y)
    if peer == "torch" and (torch := library("torch")):
        return _torch_call(torch, product)
    return None


def _torch_call(torch: Any, product: Product) -> Call | None:
    case, (a, b), out = product.case, product.operands(), product.out
    if fusion := case.fusion:
        return lambda: fusion.unfused(torch, a, b, *product.vectors)
    if case.operand_type == "int8" and case.batch == 1 and case.m > 16 and case.n % 8 == case.k % 8 == 0:
        return lambda: torch._int_mm(a, b)
    if case.operand_type == "float8_e4m3fn" and case.batch == 1:
        one = torch.ones((), device=a.device)
        return lambda: torch._scaled_mm(a, b, one, one, out_dtype=out.dtype, use_fast_accum=False)
    if case.is_integer or "float8" in case.operand_type:
        return None
    multiply = torch.bmm if case.batch > 1 else torch.mm
    return lambda: multiply(a, b, out=out)


def cpu_call(peer: str, a: Any, b: Any) -> Call | None:
    """As `host_call`, with no GPU."""
    if peer != "torch":
        return host_call("numpy", a, b)
    try:
        import torch
    except ImportError:
        return None
    # PyTorch does not know the types of ml_dtypes.
    x, y = (torch.from_numpy(z.view(f"i{z.itemsize}")).view(getattr(torch, z.dtype.name)) for z in (a, b))
    if a.dtype == np.int8:
        return lambda: torch._int_mm(x, y).numpy()
    bits = getattr(torch, f"int{8 * a.itemsize}")
    return lambda: (x @ y).view(bits).numpy().view(a.dtype)


def host_call(peer: str, a: Any, b: Any) -> Call | None:
    """From NumPy operands to a new NumPy result."""
    if peer == "numpy":
        return lambda: np.matmul(a, b)
    if a.dtype.kind not in "fc" or a.dtype.itemsize == 1:
        return None
    if peer == "cupy" and (cupy := library("cupy")):
        return lambda: (cupy.asarray(a) @ cupy.asarray(b)).get()
    if peer == "torch" and (torch := library("torch")):
        return lambda: (torch.from_numpy(a).cuda() @ torch.from_numpy(b).cuda()).cpu().numpy()
    return None
